// How failures end a program.
#pragma once

#include <functional>

namespace tilewright::tuner {

// Sends the log to standard error, runs `body`, and returns the exit status: 0, 2 for the user's mistake, else 1.
int run_program(const std::function<int()>& body);

}  // namespace tilewright::tuner
