find_package(GTest REQUIRED)

# clang-tidy looks for it beside the batches of files, which are in the build.
configure_file(.clang-tidy .clang-tidy COPYONLY)

# A GoogleTest program from every .cpp file of the current folder. SERIAL keeps other tests from running beside it.
function(add_suite name)
  cmake_parse_arguments(suite SERIAL "" "" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${suite_UNPARSED_ARGUMENTS} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <gtest/gtest.h>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES RUN_SERIAL ${suite_SERIAL})
endfunction()

include(GoogleTest)
file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt$" "")
list(REMOVE_ITEM suites CMakeLists.txt)
if(NOT TILEWRIGHT_COMPILER)
  list(FILTER suites INCLUDE REGEX "^runtime")
endif()
foreach(suite ${suites})
  add_subdirectory(${suite})
endforeach()
