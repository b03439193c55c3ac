if(NOT TARGET tilewright_python)
  add_test(NAME Python COMMAND sh -c "echo 'Configure with -DTILEWRIGHT_PYTHON=ON, as tools/test does.'; exit 77")
  set_tests_properties(Python PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME Python.${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${file})
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python
                                                 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()

add_executable(generate_example ${PROJECT_SOURCE_DIR}/docs/examples/generate.c)
target_link_libraries(generate_example PRIVATE tilewright_shared)
set_property(TEST Python.test_pretrained APPEND PROPERTY ENVIRONMENT GENERATE=$<TARGET_FILE:generate_example>)
set_tests_properties(Python.test_pretrained PROPERTIES TIMEOUT 1200 COST 1000)
