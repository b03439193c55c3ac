// Where the tuner gets one problem's kernels from: the compiler, a database, or a test.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "compiler/compiled.h"
#include "compiler/config.h"
#include "compiler/problem.h"

namespace tilewright::tuner {

// The functions mean what Space's do. `compile` is called from many threads at once.
class Candidates {
 public:
  virtual ~Candidates() = default;

  virtual std::vector<Config> ranked(int level, const SizePoint& point) const = 0;
  virtual std::vector<Config> neighbours(const Config& config, const SizePoint& point) const = 0;
  virtual double estimate(const Config& config, const SizePoint& point) const = 0;
  virtual Config general() const = 0;
  virtual std::vector<Config> for_views(const Config& /*config*/) const { return {}; }
  virtual Config complete(const Config& partial) const = 0;
  // Once `stop` is requested, it may give up and throw.
  virtual Compiled compile(const Config& config, const std::stop_token& stop) const = 0;
};

using CandidateSource = std::function<std::shared_ptr<const Candidates>(const Problem&)>;

// Whether `config` has every setting of `partial`. A knob without a step's number stands for that knob in every step.
inline bool matches(const Config& config, const Config& partial) {
  return std::ranges::all_of(partial.knobs, [&](const auto& wanted) {
    bool is_present = false;
    for (const auto& [knob, value] : config.knobs) {
      if (knob != wanted.first && !knob.ends_with("." + wanted.first)) continue;
      if (value != wanted.second) return false;
      is_present = true;
    }
    return is_present;
  });
}

}  // namespace tilewright::tuner
