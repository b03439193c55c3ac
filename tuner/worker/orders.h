// What the tuner and its compiling processes say to each other.
#pragma once

#include "tuner/worker/messages.h"

namespace tilewright::tuner {

// Waiting takes no CPU time, and neither does a child such as ptxas.
inline constexpr double kWallSecondsPerCpuSecond = 10;

struct Order {
  Subject subject;
  std::vector<SizeRange> sizes;
  Target target;
  bool allow_atomics = false;
  std::string config;
  double cpu_seconds = 0;
};

struct Delivery {
  KernelCode kernel;
  std::string error;
};

inline auto fields(Order& o) {
  return std::tie(o.subject, o.sizes, o.target, o.allow_atomics, o.config, o.cpu_seconds);
}
inline auto fields(Delivery& d) { return std::tie(d.kernel, d.error); }

}  // namespace tilewright::tuner
