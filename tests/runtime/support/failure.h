// A matcher for calls that must fail.
#pragma once

#include <gmock/gmock.h>

#include <tilewright/tilewright.hpp>

#include "runtime/error.h"

namespace tilewright::test {

MATCHER_P2(FailsWith, status, words, "") {
  const auto judge = [&](int actual, const std::string& message) {
    *result_listener << "which fails with status " << actual << ": " << message;
    return actual == status && message.find(words) != std::string::npos;
  };
  try {
    arg();
  } catch (const tw::Error& error) {
    return judge(error.status(), error.what());
  } catch (const runtime::Error& error) {
    return judge(static_cast<int>(error.status()), error.what());
  }
  *result_listener << "which succeeds";
  return false;
}

#define EXPECT_FAILURE(statement, status, words) \
  EXPECT_THAT([&] { statement; }, ::tilewright::test::FailsWith(status, words))

}  // namespace tilewright::test
