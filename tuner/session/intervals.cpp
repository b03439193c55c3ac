#include "tuner/session/intervals.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "tuner/session/choose.h"

namespace tilewright::tuner {
namespace {

// Spreading larger tensors out would take longer than the search.
constexpr double kMaxStridedBytes = 128 << 20;
constexpr size_t kUnroundedTries = 3;

// At both ends of the box and at an awkward size between.
bool holds_over(Session& session, Kernels& kernels, const Config& config, const Box& box) {
  for (const SizePoint& point : check_points(box, kernels.size_multiples(config))) {
    if (!is_legal(session.job.problem.op, point)) continue;
    if (is_failure(session.referee.check(kernels, config, point, Layout::Dense))) return false;
    session.log_progress("checking the winners");
  }
  return kernels.code(config) && !session.referee.is_disqualified(kernels, config);
}

// Where the winner takes only round sizes of the box, a good kernel for the sizes between.
std::optional<Config> for_unrounded_sizes(Session& session, const Region& region) {
  const auto takes_every_size = [&](const Config& config) {
    const std::vector<int64_t> multiples = session.kernels.size_multiples(config);
    return std::ranges::equal(region.box, multiples, [](const SizeRange& range, int64_t multiple) {
      return multiple <= 1 || (range.is_fixed() && range.min % multiple == 0);
    });
  };
  if (takes_every_size(region.config)) return std::nullopt;
  const std::vector<SizePoint> points = check_points(region.box, {});
  const SizePoint& awkward = points[std::min<size_t>(1, points.size() - 1)];
  if (!is_legal(session.job.problem.op, awkward)) return std::nullopt;
  std::vector<Config> configs = session.kernels.candidates().ranked(1, awkward);
  configs.resize(std::min(configs.size(), kUnroundedTries));
  for (const Config& config : configs) {
    if (takes_every_size(config) && holds_over(session, session.kernels, config, region.box)) return config;
  }
  return std::nullopt;
}

std::vector<Region> checked_regions(Session& session) {
  const auto holds = [&](const Region& region) {
    return holds_over(session, session.kernels, region.config, region.box);
  };
  while (true) {
    std::vector<Region> regions = choose(session);
    if (regions.empty()) {
      const std::string& failure = session.referee.first_failure();
      throw std::runtime_error(fmt::format("{}: no candidate passed; {}", session.job.title(),
                                           failure.empty() ? session.kernels.first_error() : failure));
    }
    if (std::ranges::all_of(regions, holds)) return regions;
  }
}

}  // namespace

bool holds_without_preconditions(Session& session, Kernels& kernels, const Config& general, const Box& box) {
  const ir::Operator& op = session.job.problem.op;
  SizePoint point = small_awkward_point(box);
  if (!is_legal(op, point)) point = session.cells.front().point;
  const Layout layout = parameter_bytes(op, point) <= kMaxStridedBytes ? Layout::Strided : Layout::Dense;
  return session.referee.check(kernels, general, point, layout) == Status::Ok;
}

std::vector<IntervalRow> tuned_intervals(Session& session) {
  Kernels& kernels = session.kernels;
  const Config& general = session.general;
  const bool has_general = holds_without_preconditions(session, kernels, general, session.job.problem.sizes);
  if (!has_general) {
    spdlog::warn("{}: the variant for misaligned and strided tensors failed, so such calls will be refused{}",
                 session.job.title(), kernels.code(general) ? "" : ": " + kernels.first_error());
  }
  std::vector<IntervalRow> intervals;
  for (const Region& region : checked_regions(session)) {
    IntervalRow& interval = intervals.emplace_back(IntervalRow{region.box, {kernels.id_of(region.config)}});
    if (const auto between = for_unrounded_sizes(session, region)) interval.variants.push_back(kernels.id_of(*between));
    if (has_general && !session.referee.is_disqualified(kernels, general) &&
        std::ranges::count(interval.variants, kernels.id_of(general)) == 0) {
      interval.variants.push_back(kernels.id_of(general));
    }
    for (const auto& [point, times] : session.best_times) {
      if (!contains(region.box, point) || !times.contains(region.config)) continue;
      interval.point = session.referee.point_id(point);
      interval.p50_us = times.at(region.config);
    }
  }
  return intervals;
}

}  // namespace tilewright::tuner
