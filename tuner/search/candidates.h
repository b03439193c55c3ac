// Where the tuner gets one problem's kernels from: the compiler, a database, or a test.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "schedules/space.h"

namespace tilewright::tuner {

// The functions mean what Space's do. `compile` is called from many threads at once.
class Candidates {
 public:
  virtual ~Candidates() = default;

  virtual std::vector<Config> ranked(int level, const SizePoint& point) const = 0;
  virtual std::vector<Config> neighbours(const Config& config, const SizePoint& point) const = 0;
  virtual double estimate(const Config& config, const SizePoint& point) const = 0;
  virtual Config general() const = 0;
  virtual Config complete(const Config& partial) const = 0;
  virtual Compiled compile(const Config& config) const = 0;
};

using CandidateSource = std::function<std::shared_ptr<const Candidates>(const Problem&)>;

// Whether `config` has every setting of `partial`.
inline bool matches(const Config& config, const Config& partial) {
  return std::includes(config.knobs.begin(), config.knobs.end(), partial.knobs.begin(), partial.knobs.end());
}

}  // namespace tilewright::tuner
