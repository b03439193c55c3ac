// What kernels are given at one point to be checked, and what they must make of it.
#pragma once

#include "compiler/reference/compare.h"
#include "compiler/reference/exam.h"
#include "tuner/input/inputs.h"

namespace tilewright::tuner {

class Examiner {
 public:
  // Computes the reference. `op` and `inputs` must outlive it.
  Examiner(const ir::Operator& op, const Inputs& inputs, SizePoint point);

  // From the arguments that kernels are timed on. Tensors that stay as they are share their bytes.
  reference::Arguments checked_arguments(const reference::Arguments& timed) const;

  const reference::Expectation& expectation() const { return exam_.expectation; }
  const reference::Strength& strength() const { return strength_; }

  // Of the results and of each intermediate, from what a kernel made of those before it.
  // Valid until the next call.
  const reference::Expectation& expect_steps(std::map<int, reference::HostTensor> intermediates, bool thorough) const;

 private:
  reference::Arguments with_random_floats(reference::Arguments timed) const;

  const ir::Operator& op_;
  const Inputs& inputs_;
  SizePoint point_;
  bool replaces_users_floats_ = false;
  reference::Exam exam_;
  reference::Strength strength_;
  // A winner's siblings store the very same values as it does.
  mutable std::pair<std::vector<size_t>, reference::Expectation> latest_steps_;  // With a digest of its premises.
};

}  // namespace tilewright::tuner
