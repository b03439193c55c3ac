// Kernels compiled for every size, for applications that opt in to sizes outside the tuned range.
#pragma once

#include <future>
#include <optional>

#include "tuner/session/session.h"

namespace tilewright::tuner {

// A quick one, and one without preconditions.
std::vector<Config> fallback_configs(const Job& job, const Candidates& widest);

// They are an extra, so their failure is only a warning.
class Fallback {
 public:
  explicit Fallback(Session& session);

  // Starts to compile them.
  void request();

  // The one without preconditions, if it passes. It is compiled for this even where the job wants no fallback.
  std::optional<RowId> general();

  // Checks them, and adds an interval for those that pass.
  void append_to(std::vector<IntervalRow>& intervals);

 private:
  void plan();
  void or_warn(const std::function<void()>& step) const;

  Session& session_;
  std::optional<Kernels> kernels_;
  std::future<std::vector<Config>> choice_;
  std::vector<Config> configs_;
};

}  // namespace tilewright::tuner
