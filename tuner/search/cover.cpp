#include "tuner/search/cover.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

namespace tilewright::tuner {
namespace {

bool serves(const Slowdowns& cell, const Config& config, double tolerance) {
  const auto found = cell.find(config);
  return found != cell.end() && found->second <= tolerance;
}

bool is_covered(const Slowdowns& cell, const std::set<Config>& kernels, double tolerance) {
  return std::ranges::any_of(kernels, [&](const Config& config) { return serves(cell, config, tolerance); });
}

std::set<Config> choose_kernels(const std::vector<Slowdowns>& cells, double tolerance) {
  std::set<Config> chosen;
  while (true) {
    std::map<Config, double> gains;  // The cells newly served; of equals, the faster kernel gains a little more.
    for (const Slowdowns& cell : cells) {
      if (is_covered(cell, chosen, tolerance)) continue;
      for (const auto& [config, slowdown] : cell) {
        if (slowdown <= tolerance) gains[config] += 1 + 1e-3 / slowdown;
      }
    }
    if (gains.empty()) break;
    chosen.insert(std::ranges::max_element(gains, {}, [](const auto& gain) { return gain.second; })->first);
  }
  // Later choices may have made an earlier one needless.
  for (const Config& config : std::set(chosen)) {
    chosen.erase(config);
    if (!std::ranges::all_of(cells, [&](const Slowdowns& cell) { return is_covered(cell, chosen, tolerance); })) {
      chosen.insert(config);
    }
  }
  return chosen;
}

std::vector<Config> choices_among(const std::set<Config>& kernels, const std::vector<Slowdowns>& cells,
                                  double tolerance) {
  // Changing kernels for less than this would only chop the table up by noise.
  constexpr double kWorthAChange = 1.005;
  std::vector<Config> choices;
  for (const Slowdowns& cell : cells) {
    const Config* best = nullptr;
    for (const Config& config : kernels) {
      if (cell.contains(config) && (!best || cell.at(config) < cell.at(*best))) best = &config;
    }
    const bool stays =
        !choices.empty() && serves(cell, choices.back(), std::min(tolerance, kWorthAChange * cell.at(*best)));
    choices.push_back(Config(stays ? choices.back() : *best));
  }
  return choices;
}

using Losses = std::map<Config, std::vector<double>>;  // For each cell; infinite where the kernel has not run.
using Team = std::vector<const Losses::value_type*>;

double loss_of(const Team& team) {
  double total = 0;
  for (size_t cell = 0; cell < team[0]->second.size(); ++cell) {
    double least = INFINITY;
    for (const auto* member : team) least = std::min(least, member->second[cell]);
    total += least;
  }
  return total;
}

// With one kernel more, or one in place of another. Nothing where none of these gains.
std::optional<Team> best_change(const Team& team, const Losses& losses, size_t max_kernels) {
  constexpr double kLeastGain = 1e-6;  // What 1% at one cell counts for.
  std::optional<Team> best;
  double to_beat = loss_of(team) - kLeastGain;
  for (const auto& newcomer : losses) {
    for (size_t place = 0; place < std::min(team.size() + 1, max_kernels); ++place) {
      Team changed = team;
      changed.resize(std::max(team.size(), place + 1));
      changed[place] = &newcomer;
      if (const double loss = loss_of(changed); loss < to_beat) {
        to_beat = loss;
        best = std::move(changed);
      }
    }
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

std::vector<Config> cover(const std::vector<Slowdowns>& cells, double tolerance) {
  return choices_among(choose_kernels(cells, tolerance), cells, tolerance);
}

std::vector<Config> improve_cover(const std::vector<Slowdowns>& cells, const std::vector<Config>& choices,
                                  size_t max_kernels) {
  Losses losses;
  for (size_t i = 0; i < cells.size(); ++i) {
    for (const auto& [config, slowdown] : cells[i]) {
      losses.try_emplace(config, cells.size(), INFINITY).first->second[i] = std::pow(slowdown - 1, 3);
    }
  }
  Team team;
  for (const Config& config : std::set(choices.begin(), choices.end())) team.push_back(&*losses.find(config));
  while (std::optional<Team> better = best_change(team, losses, max_kernels)) team = std::move(*better);
  std::set<Config> kernels;
  for (const auto* member : team) kernels.insert(member->first);
  return choices_among(kernels, cells, INFINITY);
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
