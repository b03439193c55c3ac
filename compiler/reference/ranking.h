// The order of a ranked reduction's terms, and where a kernel may find another.
#pragma once

#include <mutex>
#include <vector>

#include "compiler/reference/estimate.h"

namespace tilewright::reference {

struct Step;

// One row's, for all threads.
struct Ranking {
  std::once_flag is_done;
  std::vector<Estimate> indices;  // At each place.
};

// With `has_one_source`, terms with equal estimates are equal in a kernel too.
std::vector<Estimate> indices_in_order(const ir::Node& ranked, const std::vector<Estimate>& terms, bool has_one_source);

// Whether `term` changes along `slot` only as a pointwise function of one stored float, as a softmax does.
bool has_one_source(const Step& term, int slot);

}  // namespace tilewright::reference
