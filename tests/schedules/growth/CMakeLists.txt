# A program of its own, because it replaces `operator new`.
add_suite(growth_tests schedule_test_support)
