// One kernel on one fixture: launching it, and checking what it computes.
#pragma once

#include "tuner/measure/fixture.h"

namespace tilewright::tuner {

struct LaunchOptions {
  bool overlap = true;
  bool prefetch_const = false;
  double time_limit = 0;  // For one call, in seconds; 0 for none. Passing it ends the process.
};

class Entrant {
 public:
  // The kernel's preconditions must hold on the fixture.
  Entrant(Fixture& fixture, const runtime::Executable& executable, const LaunchOptions& options);

  // Empty where the kernel can take the fixture's tensors.
  static std::string objection(const Fixture& fixture, const runtime::Executable& executable);

  Fixture& fixture() const { return fixture_; }
  double time_limit() const { return options_.time_limit; }

  void launch(int copy) const;

  // Runs the kernel on fresh inputs and poisoned outputs.
  Fixture::Inspection check(bool thorough);

  // Of the last check's call, by the wall clock; 0 before any.
  double checked_call_seconds() const { return checked_call_seconds_; }

 private:
  runtime::Call call(int copy) const;
  Fixture::Inspection run_and_inspect(uint8_t poison, bool thorough);

  Fixture& fixture_;
  const runtime::Executable& executable_;
  LaunchOptions options_;
  size_t workspace_bytes_ = 0;
  runtime::Buffer workspace_;  // With a guard band at each end.
  double checked_call_seconds_ = 0;
};

}  // namespace tilewright::tuner
