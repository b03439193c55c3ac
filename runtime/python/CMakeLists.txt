# The Python package. In a checkout, PYTHONPATH=build/python finds it; a wheel is the installation, with it on top.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

set(CMAKE_UNITY_BUILD OFF)  # For nanobind's own sources.
nanobind_add_module(tilewright_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS native/call.cpp native/layouts.cpp
                    native/module.cpp native/query.cpp native/views.cpp)
target_link_libraries(tilewright_python PRIVATE tilewright_runtime_core)

set(package ${PROJECT_BINARY_DIR}/python/tilewright)
set_target_properties(tilewright_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                                   BUILD_RPATH "$ORIGIN/../../lib"
                                                   INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
target_link_options(tilewright_python PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS tilewright/*.py* tilewright/py.typed tilewright/torch)
foreach(source ${sources} ${PROJECT_BINARY_DIR}/bin)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS tilewright_python LIBRARY DESTINATION .)
endif()
