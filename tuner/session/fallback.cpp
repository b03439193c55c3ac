#include "tuner/session/fallback.h"

#include <spdlog/spdlog.h>

#include "tuner/session/intervals.h"

namespace tilewright::tuner {
namespace {

Box small_box(const Job& job) {
  Box small;
  for (const SizeRange& range : job.problem.sizes) small.push_back({0, range.max});
  return small;
}

}  // namespace

std::vector<Config> fallback_configs(const Job& job, const Candidates& widest) {
  std::vector<Config> configs = {widest.general()};
  const Config quick = widest.ranked(0, legal_cells(job).back().point).front();
  if (quick != configs.front()) configs.insert(configs.begin(), quick);
  return configs;
}

Fallback::Fallback(Session& session) : session_(session) {
  if (session.job.wants_fallback) plan();
}

void Fallback::plan() {
  const Job& job = session_.job;
  if (job.problem.sizes.empty()) return;
  const Workshop& shop = session_.workshop;
  or_warn([&] {
    kernels_.emplace(job, widest_box(job.problem.sizes.size()), shop.source, shop.store, shop.pool);
    choice_ = std::async(std::launch::async, fallback_configs, std::cref(job), std::cref(kernels_->candidates()));
  });
}

void Fallback::request() {
  if (choice_.valid()) or_warn([&] { configs_ = choice_.get(); });
  for (const Config& config : configs_) kernels_->request(config);
}

std::optional<RowId> Fallback::general() {
  if (!session_.job.wants_fallback && !kernels_) plan();
  request();
  if (configs_.empty() || !holds_without_preconditions(session_, *kernels_, configs_.back(), small_box(session_.job)))
    return std::nullopt;
  return kernels_->id_of(configs_.back());
}

void Fallback::append_to(std::vector<IntervalRow>& intervals) {
  const Job& job = session_.job;
  request();
  if (!job.wants_fallback || configs_.empty()) return;
  IntervalRow interval{widest_box(job.problem.sizes.size()), {}, false};
  if (const Config& quick = configs_.front(); configs_.size() > 1) {
    SizePoint point = session_.cells.front().point;
    if (!session_.is_affordable(*kernels_, quick, point)) {
      point = small_awkward_point(small_box(job));
      std::ranges::transform(point, kernels_->size_multiples(quick), point.begin(), std::multiplies());
    }
    if (is_legal(job.problem.op, point) &&
        session_.accepts(session_.referee.check(*kernels_, quick, point, Layout::Dense)))
      interval.variants.push_back(kernels_->id_of(quick));
  }
  if (const std::optional<RowId> kernel = general()) interval.variants.push_back(*kernel);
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
