add_suite(cli_tests tilewright_tuner nlohmann_json::nlohmann_json)
add_dependencies(cli_tests tilewright emulated_cuda_driver)
target_compile_definitions(cli_tests PRIVATE PROGRAM_FOLDER="$<TARGET_FILE_DIR:tilewright>"
                                             EMULATED_DRIVER="$<TARGET_FILE:emulated_cuda_driver>"
                                             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
