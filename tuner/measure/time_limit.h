// Ends the whole process with SIGALRM unless it is destroyed in time: nothing less stops a hung kernel.
#pragma once

#include <sys/time.h>

#include <cmath>

namespace tilewright::tuner {

class TimeLimit {
 public:
  // 0 sets no limit.
  explicit TimeLimit(double seconds) { arm(seconds); }
  TimeLimit(const TimeLimit&) = delete;
  ~TimeLimit() { arm(0); }

 private:
  static void arm(double seconds) {
    const itimerval timer{{}, {static_cast<time_t>(seconds), static_cast<suseconds_t>(std::fmod(seconds, 1) * 1e6)}};
    setitimer(ITIMER_REAL, &timer, nullptr);
  }
};

}  // namespace tilewright::tuner
