add_library(schedule_test_support STATIC cases.cpp form_cases.cpp chain_cases.cpp group_cases.cpp ranking_cases.cpp step_cases.cpp sweep_cases.cpp unpacking_cases.cpp
                                         convolution_cases.cpp type_cases.cpp wide_cases.cpp checker.cpp placed.cpp)
target_link_libraries(schedule_test_support PUBLIC tilewright_compiler tilewright_runtime_core tilewright_test_support
                                                   GTest::gtest)
target_compile_options(schedule_test_support PRIVATE -O1)
