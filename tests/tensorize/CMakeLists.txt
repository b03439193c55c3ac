add_suite(tensorize_tests schedule_test_support emulator)
target_precompile_headers(tensorize_tests PRIVATE <Halide.h>)
