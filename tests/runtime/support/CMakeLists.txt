# The runtime's tests need no compiler: they store hand-made plans over these kernels.
add_library(test_host_kernels MODULE host_kernels.c)
set_target_properties(test_host_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(runtime_test_support STATIC scratch_database.cpp stored_examples.cpp stored_model.cpp)
target_link_libraries(runtime_test_support PUBLIC tilewright_runtime_core)
target_compile_options(runtime_test_support PRIVATE -O0)
tilewright_embed_database(runtime_test_support host_kernels ${CMAKE_CURRENT_BINARY_DIR}/libtest_host_kernels.so)
add_dependencies(runtime_test_support test_host_kernels)

add_library(mock_cuda_driver SHARED mock_driver.cpp)
