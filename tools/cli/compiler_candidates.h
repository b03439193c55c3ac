// The compiler's schedules, as the tuner takes them.
#pragma once

#include "schedules/space.h"
#include "tuner/search/candidates.h"

namespace tilewright::cli {

// All of a `--config`, or with a warning the part of a released one that still applies. Refuses a mistaken one.
Config what_applies(const Space& space, const Config& wanted);

class CompilerCandidates final : public tuner::Candidates {
 public:
  explicit CompilerCandidates(const Problem& problem) : space_(problem) {}

  static std::shared_ptr<const Candidates> of(const Problem& problem) {
    return std::make_shared<CompilerCandidates>(problem);
  }

  std::vector<Config> ranked(int level, const SizePoint& point) const override {
    return space_.candidates(level, point);
  }
  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const override {
    return space_.neighbours(config, point);
  }
  double estimate(const Config& config, const SizePoint& point) const override {
    return space_.estimate(config, point);
  }
  Config general() const override { return space_.general(); }
  std::vector<Config> for_views(const Config& config) const override { return space_.for_views(config); }
  Config complete(const Config& partial) const override { return space_.complete(partial); }
  Compiled compile(const Config& config, const std::stop_token& /*stop*/) const override {
    return space_.compile(config);
  }

 private:
  Space space_;
};

}  // namespace tilewright::cli
