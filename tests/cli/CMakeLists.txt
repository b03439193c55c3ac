add_suite(cli_tests tilewright_tuner)
add_dependencies(cli_tests tilewright)
target_compile_definitions(cli_tests PRIVATE PROGRAM_FOLDER="$<TARGET_FILE_DIR:tilewright>"
                                             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
