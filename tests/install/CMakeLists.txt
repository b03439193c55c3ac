add_test(NAME InstalledCopyBuildsTheExamples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_installation.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
