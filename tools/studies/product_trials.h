// Timed products, and how well a set of constants accounts for their times.
#pragma once

#include <deque>
#include <span>

#include "schedules/product/product_model.h"
#include "tools/studies/least_squares.h"
#include "tools/studies/recorded_points.h"

namespace tilewright::studies {

struct NamedConstant {
  const char* name;
  double schedules::ProductConstants::* field;
};

std::span<const NamedConstant> product_constants();

class ProductTrials {
 public:
  explicit ProductTrials(schedules::ProductKind kind) : kind_(kind) {}

  // Keeps those of its kind that the model describes in full: one product that needs no copies first, timed by graph.
  void add(const RecordedPoint& recorded);
  size_t size() const;

  // For each trial, the logarithm of its estimate over its time.
  Vector errors(const schedules::ProductConstants& constants) const;
  // For each point with several trials, the logarithm of the time of the model's favourite over the best.
  Vector regrets(const schedules::ProductConstants& constants) const;
  schedules::ProductConstants refit(const schedules::ProductConstants& start) const;

 private:
  struct Point {
    explicit Point(const RecordedPoint& recorded) : problem(recorded.problem), sizes(recorded.point) {}
    Vector estimates(const schedules::ProductConstants& constants) const;

    Problem problem;
    SizePoint sizes;
    std::optional<planning::Program> program;  // Refers to `problem`.
    schedules::TiledProduct work;
    std::vector<schedules::ProductTiling> tilings;
    Vector microseconds;
  };

  schedules::ProductKind kind_;
  std::deque<Point> points_;
};

}  // namespace tilewright::studies
