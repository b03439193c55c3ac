#include "tuner/measure/fixture_cache.h"

#include <algorithm>

namespace tilewright::tuner {
namespace {

// Enough for the cells of one job, and for its check points too. A job file may bring any number of jobs.
constexpr size_t kMostFixtures = 80;
constexpr size_t kMostExaminers = 160;

}  // namespace

FixtureCache::FixtureCache(Rig& rig, ir::Operator op, Inputs inputs)
    : rig_(rig), op_(std::move(op)), inputs_(std::move(inputs)) {
  const double share = rig.device().info().is_host() ? 0.2 : 0.6;
  room_ = share * static_cast<double>(rig.device().free_bytes());
}

Fixture& FixtureCache::at(const SizePoint& point, Layout layout) {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.point == point && entry.layout == layout; });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return *found->fixture;
  }
  const double footprint = Fixture::footprint(rig_, op_, point);
  double used = footprint;
  for (const Entry& entry : entries_) used += entry.footprint;
  for (; !entries_.empty() && (used > room_ || entries_.size() >= kMostFixtures); entries_.pop_back())
    used -= entries_.back().footprint;
  if (examiners_.size() >= kMostExaminers) {
    std::erase_if(examiners_,
                  [&](const auto& known) { return std::ranges::count(entries_, known.first, &Entry::point) == 0; });
  }
  const Examiner& examiner = examiners_.try_emplace(point, op_, inputs_, point).first->second;
  auto fixture = std::make_unique<Fixture>(rig_, op_, inputs_.at(op_, point), layout, &examiner);
  entries_.push_front({point, layout, footprint, std::move(fixture)});
  return *entries_.front().fixture;
}

}  // namespace tilewright::tuner
