add_suite(tuner_tests tuner_test_support mock_cuda_driver)
add_dependencies(tuner_tests emulated_cuda_driver scripted_compiler)
target_compile_definitions(tuner_tests PRIVATE EMULATED_DRIVER="$<TARGET_FILE:emulated_cuda_driver>"
                                               SCRIPTED_COMPILER="$<TARGET_FILE:scripted_compiler>"
                                               FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
