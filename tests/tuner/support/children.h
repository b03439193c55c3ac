// Parts of a test that run in processes of their own.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "tuner/common/failure.h"

namespace tilewright::test {

// Returns the child's process id.
inline pid_t in_child(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child != 0) return child;
  _exit(tuner::run_program([&] {
    body();
    return testing::Test::HasFailure() ? 1 : 0;
  }));
}

inline int wait_for(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

// The driver is loaded once in a process, so each such test gets its own.
inline void on_emulated_gpus(const std::function<void()>& body) {
  const pid_t child = in_child([&] {
    setenv("TILEWRIGHT_CUDA_DRIVER", EMULATED_DRIVER, 1);
    body();
  });
  EXPECT_EQ(wait_for(child), 0);
}

}  // namespace tilewright::test
