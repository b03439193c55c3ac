#include "tuner/session/intervals.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/error.h"
#include "tuner/session/choose.h"
#include "tuner/session/pace.h"

namespace tilewright::tuner {
namespace {

// Spreading larger tensors out would take longer than the search.
constexpr double kMaxStridedBytes = 128 << 20;
constexpr double kSlackOfAnEstimate = 8;
constexpr size_t kUnroundedTries = 3;

// At both ends of the box and at an awkward size between.
bool holds_over(Session& session, Kernels& kernels, const Config& config, const Box& box) {
  for (const SizePoint& point : check_points(box, kernels.size_multiples(config))) {
    if (!is_legal(session.job.problem.op, point)) continue;
    if (is_failure(session.referee.check(kernels, config, point, Layout::Dense).status)) return false;
    session.log_progress("checking the winners");
  }
  return kernels.code(config) && !session.referee.is_disqualified(kernels, config);
}

// Empty unless no check could have told the kernel from a wrong one. The least sizes prove too little.
std::string blind_spot_over(Session& session, const Config& config, const Box& box) {
  std::vector<SizePoint> points = check_points(box, session.kernels.size_multiples(config));
  if (points.size() > 1) points.pop_back();
  points.push_back(session.cells.back().point);
  std::string blind_spot;
  for (const SizePoint& point : points) {
    if (!is_legal(session.job.problem.op, point)) continue;
    const Outcome outcome = session.referee.check(session.kernels, config, point, Layout::Dense);
    if (outcome.status == Status::Ok) return "";
    if (outcome.status != Status::Unchecked || !blind_spot.empty()) continue;
    blind_spot = outcome.message;
    if (!point.empty()) blind_spot.insert(0, fmt::format("at {}, ", shape_text(session.job.problem.op.sizes, point)));
  }
  return blind_spot;
}

void report_unchecked(Session& session, const std::vector<Region>& regions) {
  for (const Region& region : regions) {
    const std::string blind_spot = blind_spot_over(session, region.config, region.box);
    if (blind_spot.empty()) continue;
    const std::string message = fmt::format(
        "{}: the winner could not be checked: {}; give data on which the operator is well conditioned with --bounds "
        "or --in, or cut it into shorter operators",
        session.job.title(), blind_spot);
    if (session.job.requires_check) throw UserError(message);
    return spdlog::warn("{}. It is stored as unchecked, which --require-checked would refuse", message);
  }
}

bool takes_all_of(Session& session, const Config& config, const Box& box) {
  return std::ranges::equal(box, session.kernels.size_multiples(config), [](const SizeRange& range, int64_t multiple) {
    return multiple <= 1 || (range.is_fixed() && range.min % multiple == 0);
  });
}

// Where the winner takes only round sizes of the box, a good kernel for the sizes between.
std::optional<Config> for_unrounded_sizes(Session& session, const Region& region) {
  const auto takes_every_size = [&](const Config& config) { return takes_all_of(session, config, region.box); };
  if (takes_every_size(region.config)) return std::nullopt;
  const std::vector<SizePoint> points = check_points(region.box, {});
  const SizePoint& awkward = points[std::min<size_t>(1, points.size() - 1)];
  if (!is_legal(session.job.problem.op, awkward)) return std::nullopt;
  std::vector<Config> configs = session.kernels.candidates().ranked(1, awkward);
  configs.resize(std::min(configs.size(), kUnroundedTries));
  for (const Config& config : configs) {
    if (!takes_every_size(config) || !holds_over(session, session.kernels, config, region.box)) continue;
    if (!session.job.requires_check || blind_spot_over(session, config, region.box).empty()) return config;
  }
  return std::nullopt;
}

// At the largest of the box's check points whose tensors can be spread out, or else on contiguous ones.
bool holds_on_views(Session& session, const Config& sibling, const Box& box) {
  const ir::Operator& op = session.job.problem.op;
  std::vector<SizePoint> points = check_points(box, session.kernels.size_multiples(sibling));
  std::erase_if(points, [&](const SizePoint& point) { return !is_legal(op, point); });
  if (points.empty()) return false;
  const auto small = std::ranges::find_if(
      points, [&](const SizePoint& point) { return parameter_bytes(op, point) <= kMaxStridedBytes; });
  const auto check = [&](const SizePoint& point, Layout layout) {
    return session.referee.check(session.kernels, sibling, point, layout);
  };
  Outcome outcome = small == points.end() ? check(points.back(), Layout::Dense) : check(*small, Layout::Padded);
  if (small != points.end() && outcome.status == Status::Inapplicable) outcome = check(*small, Layout::Sliced);
  if (outcome.disqualifies()) {
    spdlog::warn("{}: the variant {} failed, so views will be slow", session.job.title(), sibling.text());
  }
  return session.accepts(outcome);
}

// `configs`, and after them their siblings for views that pass.
std::vector<RowId> variants_of(Session& session, const std::vector<Config>& configs, const Box& box) {
  std::vector<RowId> variants;
  std::vector<Config> siblings;
  for (const Config& config : configs) {
    variants.push_back(session.kernels.id_of(config));
    std::ranges::move(session.request_siblings(config), std::back_inserter(siblings));
  }
  for (const Config& sibling : siblings) {
    if (holds_on_views(session, sibling, box)) variants.push_back(session.kernels.id_of(sibling));
  }
  return variants;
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
    // They compile while the winners are checked.
    for (const Region& region : regions) session.request_siblings(region.config);
    for (Region& region : regions) region.config = paced(session, region.config);
    if (!std::ranges::all_of(regions, holds)) continue;
    report_unchecked(session, regions);
    if (std::ranges::all_of(regions, holds)) return regions;
  }
}

}  // namespace

bool holds_without_preconditions(Session& session, Kernels& kernels, const Config& general, const Box& box,
                                 Patience patience) {
  const ir::Operator& op = session.job.problem.op;
  SizePoint point = small_awkward_point(box);
  if (!is_legal(op, point)) point = session.cells.front().point;
  const Layout layout = parameter_bytes(op, point) <= kMaxStridedBytes ? Layout::Strided : Layout::Dense;
  const bool is_brief = patience == Patience::Brief;
  if (is_brief && !session.is_affordable(kernels, general, point)) return false;
  const double most_seconds = is_brief ? kSlackOfAnEstimate * session.seconds_for_an_extra() : INFINITY;
  return session.accepts(session.referee.check(kernels, general, point, layout, most_seconds));
}

bool takes_every_size(Session& session, const std::vector<IntervalRow>& intervals) {
  return std::ranges::all_of(intervals, [&](const IntervalRow& interval) {
    return std::ranges::any_of(session.kernels.known(), [&](const auto& kernel) {
      return std::ranges::count(interval.variants, kernel.second.id) > 0 &&
             takes_all_of(session, kernel.first, interval.box);
    });
  });
}

std::vector<IntervalRow> tuned_intervals(Session& session) {
  std::vector<IntervalRow> intervals;
  for (const Region& region : checked_regions(session)) {
    std::vector<Config> configs = {region.config};
    if (const auto between = for_unrounded_sizes(session, region)) configs.push_back(*between);
    IntervalRow& interval = intervals.emplace_back(IntervalRow{region.box, variants_of(session, configs, region.box)});
    for (const auto& [point, times] : session.best_times) {
      if (!contains(region.box, point) || !times.contains(region.config)) continue;
      interval.point = session.referee.point_id(point);
      interval.p50_us = times.at(region.config);
    }
  }
  return intervals;
}

}  // namespace tilewright::tuner
