// One launch of a configuration, as its author would like to see it.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace tilewright {

struct LaunchSummary {
  int step = 0;         // Counting from 1, as the knobs do.
  std::set<int> lines;  // Of the source.
  std::string family;
  bool tensor_cores = false;
  std::vector<std::string> writes;  // The names of its results.
  int64_t workspace_bytes = 0;      // Of the temporaries that are alive while it runs.
  double estimate_us = 0;
  std::vector<std::string> advice;
};

}  // namespace tilewright
