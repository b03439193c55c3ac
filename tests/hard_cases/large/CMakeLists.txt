# Each test takes gigabytes.
add_suite(large_tensor_tests SERIAL schedule_test_support)
