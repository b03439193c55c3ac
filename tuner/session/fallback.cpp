#include "tuner/session/fallback.h"

#include <spdlog/spdlog.h>

#include "tuner/session/intervals.h"

namespace tilewright::tuner {

std::vector<Config> fallback_configs(const Job& job, const Candidates& widest) {
  std::vector<Config> configs = {widest.general()};
  const Config quick = widest.ranked(0, legal_cells(job).back().point).front();
  if (quick != configs.front()) configs.insert(configs.begin(), quick);
  return configs;
}

Fallback::Fallback(Session& session) : session_(session) {
  const Job& job = session.job;
  if (!job.wants_fallback || job.problem.sizes.empty()) return;
  const Workshop& shop = session.workshop;
  or_warn([&] {
    kernels_.emplace(job, widest_box(job.problem.sizes.size()), shop.source, shop.store, shop.pool);
    choice_ = std::async(std::launch::async, fallback_configs, std::cref(job), std::cref(kernels_->candidates()));
  });
}

void Fallback::request() {
  if (choice_.valid()) or_warn([&] { configs_ = choice_.get(); });
  for (const Config& config : configs_) kernels_->request(config);
}

void Fallback::append_to(std::vector<IntervalRow>& intervals) {
  request();
  if (configs_.empty()) return;
  const Job& job = session_.job;
  IntervalRow interval{widest_box(job.problem.sizes.size()), {}, false};
  Box small;
  for (const SizeRange& range : job.problem.sizes) small.push_back({0, range.max});
  const Config& quick = configs_.front();
  const bool is_quick_sound =
      configs_.size() > 1 &&
      session_.referee.check(*kernels_, quick, session_.cells.front().point, Layout::Dense) == Status::Ok;
  if (is_quick_sound) interval.variants.push_back(kernels_->id_of(quick));
  if (holds_without_preconditions(session_, *kernels_, configs_.back(), small)) {
    interval.variants.push_back(kernels_->id_of(configs_.back()));
  }
  if (interval.variants.empty()) {
    spdlog::warn("{}: no kernel for sizes outside the range passed. {}", job.title(), kernels_->first_error());
  } else {
    intervals.push_back(interval);
  }
}

void Fallback::or_warn(const std::function<void()>& step) const {
  try {
    step();
  } catch (const std::exception& error) {
    spdlog::warn("{}: no kernel is stored for sizes outside the range: {}", session_.job.title(), error.what());
  }
}

}  // namespace tilewright::tuner
