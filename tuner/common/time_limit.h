// Ends the whole process with a signal unless it is destroyed in time: nothing less stops a hung kernel.
#pragma once

#include <sys/time.h>

#include <cmath>

namespace tilewright::tuner {

class TimeLimit {
 public:
  using Timer = decltype(ITIMER_REAL);

  // 0 sets no limit. The wall clock sends SIGALRM; `ITIMER_PROF` counts CPU time, and sends SIGPROF.
  explicit TimeLimit(double seconds, Timer timer = ITIMER_REAL) : timer_(timer) { arm(seconds); }
  TimeLimit(const TimeLimit&) = delete;
  ~TimeLimit() { arm(0); }

 private:
  void arm(double seconds) const {
    const itimerval value{{}, {static_cast<time_t>(seconds), static_cast<suseconds_t>(std::fmod(seconds, 1) * 1e6)}};
    setitimer(timer_, &value, nullptr);
  }

  Timer timer_;
};

}  // namespace tilewright::tuner
