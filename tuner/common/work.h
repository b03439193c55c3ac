// The least work that a call must do: the basis of GB/s, TFLOP/s and the roofline.
#pragma once

#include "compiler/problem.h"

namespace tilewright::tuner {

struct Work {
  double bytes = 0;
  double flops = 0;
};

double element_count(const ir::Operator& op, int tensor, const SizePoint& point);

// Of all parameters together.
double parameter_bytes(const ir::Operator& op, const SizePoint& point);

// Each element that can be reached moves once. Each float operation of the source counts one.
Work work_at(const ir::Operator& op, const SizePoint& point);

// Likewise, without what a `where` discards, nor what only that needs. The best kernel does no more.
Work live_work_at(const ir::Operator& op, const SizePoint& point);

}  // namespace tilewright::tuner
