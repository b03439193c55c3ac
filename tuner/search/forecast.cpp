#include "tuner/search/forecast.h"

#include <algorithm>
#include <numeric>

#include "compiler/reference/parallel.h"

namespace tilewright::tuner {
namespace {

constexpr double kFailed = 1e3;  // As a slowdown.

}  // namespace

Forecast::Forecast(const Candidates& candidates, const std::vector<Cell>& cells, std::vector<Config> kernels,
                   const std::vector<Times>& times, const std::vector<Times>& ratings)
    : candidates_(candidates), kernels_(std::move(kernels)), estimates_(kernels_.size()), known_(kernels_.size()) {
  for (size_t cell = 0; cell < cells.size(); ++cell) {
    points_.push_back(cells[cell].point);
    best_times_.push_back(std::max(times[cell].at(winner_of(ratings[cell])), kInstant));
    std::vector<size_t>& order = by_distance_.emplace_back(cells.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t other) { return distance(cells[cell].point, cells[other].point); });
  }
  reference::parallel_for(std::ssize(kernels_), 1, [&](int64_t kernel, int64_t /*end*/) {
    estimates_[kernel] = estimates_of(kernels_[kernel]);
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      const auto rating = ratings[cell].find(kernels_[kernel]);
      known_[kernel].push_back(rating == ratings[cell].end() ? std::nullopt : std::optional(rating->second));
    }
  });
}

std::vector<double> Forecast::estimates_of(const Config& config) const {
  std::vector<double> estimates;
  estimates.reserve(points_.size());
  for (const SizePoint& point : points_) estimates.push_back(std::max(candidates_.estimate(config, point), kInstant));
  return estimates;
}

size_t Forecast::add(const Config& config) {
  kernels_.push_back(config);
  estimates_.push_back(estimates_of(config));
  known_.emplace_back(points_.size());
  return kernels_.size() - 1;
}

std::vector<double> Forecast::by_likeness(const Config& config, size_t kernel) const {
  std::vector<double> slowdowns = estimates_of(config);
  for (size_t cell = 0; cell < points_.size(); ++cell) {
    const double like = known_[kernel][cell].value_or(carried_over(kernel, cell));
    slowdowns[cell] = std::clamp(like * slowdowns[cell] / estimates_[kernel][cell], 1.0, kFailed);
  }
  return slowdowns;
}

void Forecast::learn(size_t kernel, size_t cell, std::optional<double> microseconds) {
  known_[kernel][cell] = microseconds ? std::max(*microseconds / best_times_[cell], 1.0) : kFailed;
}

double Forecast::carried_over(size_t kernel, size_t cell) const {
  for (size_t other : by_distance_[cell]) {
    const double slowdown = known_[kernel][other].value_or(kFailed);
    if (slowdown >= kFailed) continue;
    const double time = slowdown * best_times_[other] * estimates_[kernel][cell] / estimates_[kernel][other];
    return std::clamp(time / best_times_[cell], 1.0, kFailed);
  }
  return kFailed;
}

Slowdowns Forecast::slowdowns(double doubt) const {
  Slowdowns slowdowns(kernels_.size());
  for (size_t kernel = 0; kernel < kernels_.size(); ++kernel) {
    for (size_t cell = 0; cell < best_times_.size(); ++cell) {
      const std::optional<double>& known = known_[kernel][cell];
      slowdowns[kernel].push_back(known ? *known : doubt * carried_over(kernel, cell));
    }
  }
  return slowdowns;
}

}  // namespace tilewright::tuner
