// Where a thread's time goes, for the debug log.
#pragma once

#include <string>
#include <vector>

#include "tuner/common/stopwatch.h"

namespace tilewright::tuner {

struct TimeSheet {
  struct Line {
    std::string activity;
    double seconds = 0;
    int count = 0;
  };

  // What this thread's activities have taken since the last call.
  static TimeSheet take();

  void add(const Line& line);
  std::string text() const;  // The longest first.

  std::vector<Line> lines;
};

// Books its lifetime to this thread's sheet, less that of the activities within it.
class Activity {
 public:
  explicit Activity(const char* name);
  Activity(const Activity&) = delete;
  ~Activity();

 private:
  const char* name_;
  Activity* outer_;
  double inner_seconds_ = 0;
  Stopwatch watch_;
};

}  // namespace tilewright::tuner
