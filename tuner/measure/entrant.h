// One kernel on one fixture: launching it, and checking what it computes.
#pragma once

#include "tuner/measure/fixture.h"

namespace tilewright::tuner {

struct LaunchOptions {
  bool overlap = true;
  bool prefetch_const = false;
  double time_limit = 0;      // For one call, in seconds; 0 for none. Passing it ends the process.
  bool is_repeatable = true;  // Every call gives the same bits.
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

  // Runs the kernel on fresh inputs and poisoned outputs. Where that is `thorough`, or the results alone tell too
  // little, each of the `intermediates` is judged too, on the values that the kernel gave to those before it.
  Fixture::Inspection check(bool thorough, std::span<const Intermediate> intermediates = {});

  // Of the last check's call, by the wall clock; 0 before any.
  double checked_call_seconds() const { return checked_call_seconds_; }

 private:
  runtime::Call call(int copy) const;
  void reset(uint8_t poison);
  void run();
  std::map<int, reference::HostTensor> run_in_steps(std::vector<Intermediate> intermediates);
  Fixture::Inspection run_and_inspect(uint8_t poison, bool thorough);
  Fixture::Inspection check_results(bool thorough);
  Fixture::Inspection check_steps(const std::vector<Intermediate>& intermediates, bool thorough);

  Fixture& fixture_;
  const runtime::Executable& executable_;
  LaunchOptions options_;
  size_t workspace_bytes_ = 0;
  runtime::Buffer workspace_;  // With a guard band at each end.
  double checked_call_seconds_ = 0;
};

}  // namespace tilewright::tuner
