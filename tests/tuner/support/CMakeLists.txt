# The tuner's tests need no compiler: their candidates are settings of one kernel that misbehaves on demand.
add_library(scripted_kernel MODULE scripted_kernel.c)
set_target_properties(scripted_kernel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(tuner_test_support STATIC old_product.cpp scripted.cpp)
target_link_libraries(tuner_test_support PUBLIC tilewright_tuner)
target_compile_options(tuner_test_support PRIVATE -O0)
tilewright_embed_database(tuner_test_support scripted_object ${CMAKE_CURRENT_BINARY_DIR}/libscripted_kernel.so)
tilewright_embed_database(tuner_test_support format1_gpu ../fixtures/format1_gpu.db)
add_dependencies(tuner_test_support scripted_kernel tilewright-measure)

add_executable(scripted_compiler scripted_compiler.cpp)
target_link_libraries(scripted_compiler PRIVATE tuner_test_support)
target_compile_options(scripted_compiler PRIVATE -O0)

add_library(emulated_cuda_driver MODULE emulated_driver.cpp scripted_kernel.c)
target_link_libraries(emulated_cuda_driver PRIVATE -Wl,--no-as-needed mock_cuda_driver)
