// The times that searches left in a database.
#pragma once

#include <string>
#include <vector>

#include "compiler/problem.h"
#include "tuner/common/trial.h"
#include "tuner/search/times.h"

namespace tilewright::studies {

struct RecordedPoint {
  std::string title;
  Problem problem;
  SizePoint point;
  tuner::Method method;
  tuner::Times times;  // Of the kernels that passed; never empty.
};

std::vector<RecordedPoint> recorded_points(const std::string& database);

}  // namespace tilewright::studies
