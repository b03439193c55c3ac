add_executable(emulate main.cpp)
target_link_libraries(emulate PRIVATE schedule_test_support emulator)
target_compile_options(emulate PRIVATE -O0)
