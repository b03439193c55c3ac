#include "tuner/search/cover.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilewright::tuner {
namespace {

using Team = std::vector<size_t>;

constexpr double kFreeSlowdown = 1.01;
constexpr double kLossOfAKernel = 1e-7;  // As much as a cell that loses 1.5%.
constexpr double kTieBreak = 1e-8;

double loss_at(double slowdown) {
  const double excess = std::max(slowdown - kFreeSlowdown, 0.0);
  return excess * excess * excess + kTieBreak * slowdown;
}

// At each cell, without the member at `absent`.
std::vector<double> losses_of(const Slowdowns& slowdowns, const Team& team, size_t absent) {
  std::vector<double> least(slowdowns[0].size(), INFINITY);
  for (size_t place = 0; place < team.size(); ++place) {
    for (size_t cell = 0; place != absent && cell < least.size(); ++cell) {
      least[cell] = std::min(least[cell], loss_at(slowdowns[team[place]][cell]));
    }
  }
  return least;
}

double total_of(const std::vector<double>& losses, size_t kernels) {
  return std::reduce(losses.begin(), losses.end(), kLossOfAKernel * static_cast<double>(kernels));
}

// The best of `team` itself and of those with one kernel more, one fewer, or one exchanged.
Team best_near(const Team& team, const Slowdowns& slowdowns, size_t most) {
  constexpr double kBeyondRounding = 1 - 1e-9;
  const Vacancies vacancies(slowdowns, team, most);
  Team best = team;
  double to_beat = kBeyondRounding * vacancies.present_loss();
  for (size_t kernel = 0; kernel < slowdowns.size(); ++kernel) {
    const auto [place, loss] = vacancies.best_for(slowdowns[kernel]);
    if (loss >= to_beat) continue;
    to_beat = loss;
    best = team;
    best.resize(std::max(team.size(), place + 1));
    best[place] = kernel;
  }
  for (size_t place = 0; place < team.size(); ++place) {
    const double loss = total_of(losses_of(slowdowns, team, place), team.size() - 1);
    if (loss >= to_beat) continue;
    to_beat = loss;
    best = team;
    best.erase(best.begin() + static_cast<ptrdiff_t>(place));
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

Vacancies::Vacancies(const Slowdowns& slowdowns, const Team& team, size_t most)
    : team_size_(team.size()), present_loss_(total_of(losses_of(slowdowns, team, SIZE_MAX), team.size())) {
  for (size_t place = 0; place < std::min(team.size() + 1, most); ++place) {
    others_.push_back(losses_of(slowdowns, team, place));
  }
}

Vacancies::Offer Vacancies::best_for(const std::vector<double>& newcomer) const {
  Offer best{0, INFINITY};
  std::vector<double> losses(newcomer.size());
  for (size_t place = 0; place < others_.size(); ++place) {
    std::ranges::transform(newcomer, others_[place], losses.begin(),
                           [](double slowdown, double other) { return std::min(loss_at(slowdown), other); });
    if (const double loss = total_of(losses, std::max(team_size_, place + 1)); loss < best.loss) best = {place, loss};
  }
  return best;
}

std::vector<size_t> cover(const Slowdowns& slowdowns, size_t most) {
  Team team;
  for (Team better; (better = best_near(team, slowdowns, most)) != team;) team = better;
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
