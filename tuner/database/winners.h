// The winners of dispatch intervals, with all that is needed to explain them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/config.h"
#include "runtime/store/sqlite.h"
#include "tuner/common/box.h"
#include "tuner/input/subject.h"

namespace tilewright::tuner {

struct Winner {
  int64_t tuning = 0;
  Subject subject;  // Without text in an export.
  std::string problem_shape;
  Target target;
  bool allow_atomics = false;
  std::string interval;
  std::string timed_at;  // Empty where it was not timed, like the two figures.
  Config config;
  double p50_us = 0;
  std::optional<double> roofline_percent;

  std::string title() const;
  Problem problem(const ir::Operator& op) const;
};

// In the order of dispatch, so those of a tuning stand together.
std::vector<Winner> winners_of_tunings(const sqlite::Connection& database, const std::vector<int64_t>& tunings);
std::vector<Winner> winners_of_operator(const sqlite::Connection& database, const std::string& name,
                                        const std::string& types);

// SQL for the share of the roofline, where `x` is a point, `d` a device and `microseconds` the time.
std::string roofline_percent_sql(std::string_view microseconds);

}  // namespace tilewright::tuner
