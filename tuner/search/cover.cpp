#include "tuner/search/cover.h"

#include <algorithm>
#include <cmath>

namespace tilewright::tuner {
namespace {

using Team = std::vector<size_t>;

constexpr double kFreeSlowdown = 1.01;
constexpr double kLossOfAKernel = 1e-7;  // As much as a cell that loses 1.5%.
constexpr double kTieBreak = 1e-8;

double loss_at(double slowdown) { return std::pow(std::max(slowdown - kFreeSlowdown, 0.0), 3) + kTieBreak * slowdown; }

double loss_of(const Team& team, const Slowdowns& losses) {
  double total = kLossOfAKernel * static_cast<double>(team.size());
  for (size_t cell = 0; cell < losses[0].size(); ++cell) {
    double least = INFINITY;
    for (size_t kernel : team) least = std::min(least, losses[kernel][cell]);
    total += least;
  }
  return total;
}

// The best of `team` itself and of those with one kernel more, one fewer, or one exchanged.
Team best_near(const Team& team, const Slowdowns& losses, size_t most) {
  Team best = team;
  double least = loss_of(team, losses);
  const auto consider = [&](const Team& other) {
    if (const double loss = loss_of(other, losses); loss < least * (1 - 1e-9)) {
      least = loss;
      best = other;
    }
  };
  for (size_t place = 0; place < std::min(team.size() + 1, most); ++place) {
    Team changed = team;
    changed.resize(std::max(team.size(), place + 1));
    for (changed[place] = 0; changed[place] < losses.size(); ++changed[place]) consider(changed);
    changed.erase(changed.begin() + static_cast<ptrdiff_t>(place));
    consider(changed);
  }
  return best;
}

// Whether `b` continues `a` along `axis`.
bool abuts(const Box& a, const Box& b, size_t axis) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (i == axis ? a[i].max + 1 != b[i].min : a[i].min != b[i].min || a[i].max != b[i].max) return false;
  }
  return true;
}

}  // namespace

std::vector<Config> fastest(const Times& times, size_t count) {
  std::multimap<double, const Config*> order;
  for (const auto& [config, time] : times) order.emplace(time, &config);
  std::vector<Config> configs;
  for (auto next = order.begin(); next != order.end() && configs.size() < count; ++next)
    configs.push_back(*next->second);
  return configs;
}

std::vector<size_t> cover(const Slowdowns& slowdowns, size_t most) {
  Slowdowns losses = slowdowns;
  for (std::vector<double>& row : losses) std::ranges::transform(row, row.begin(), loss_at);
  Team team;
  for (Team better; (better = best_near(team, losses, most)) != team;) team = better;
  return team;
}

std::vector<size_t> share_out(const Slowdowns& slowdowns, const std::vector<size_t>& team) {
  // Changing kernels for less than this would only chop the table up by noise.
  constexpr double kWorthAChange = 1.005;
  std::vector<size_t> choices;
  for (size_t cell = 0; cell < slowdowns[0].size(); ++cell) {
    const auto slowdown = [&](size_t kernel) { return slowdowns[kernel][cell]; };
    const size_t best = std::ranges::min(team, {}, slowdown);
    const bool stays = cell > 0 && slowdown(choices.back()) <= kWorthAChange * slowdown(best);
    choices.push_back(stays ? choices.back() : best);
  }
  return choices;
}

std::vector<Region> join_regions(std::vector<Region> regions) {
  std::ranges::sort(regions, {}, [](const Region& region) { return lowest_corner(region.box); });
  for (size_t axis = regions.empty() ? 0 : regions[0].box.size(); axis-- > 0;) {
    std::vector<Region> joined;
    for (Region& region : regions) {
      const auto before = std::ranges::find_if(joined, [&](const Region& other) {
        return other.config == region.config && abuts(other.box, region.box, axis);
      });
      if (before == joined.end()) {
        joined.push_back(std::move(region));
      } else {
        before->box[axis].max = region.box[axis].max;
      }
    }
    regions = std::move(joined);
  }
  return regions;
}

}  // namespace tilewright::tuner
