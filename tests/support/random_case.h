// Seeded random operators, with sizes and inputs, for comparing a compiled result with the reference.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/problem.h"
#include "compiler/reference/host_tensor.h"

namespace tilewright::test_support {

struct CaseOptions {
  int64_t max_work = 400'000;  // Roughly, the most terms in one statement.
  // Only f64 floats, tame inputs, and no recurrence or float-to-integer step: fit for finite differences.
  bool differentiable = false;
  // Only matrix products and chains of them, in the types that tensor cores take.
  bool has_products_alone = false;
  bool ranks = false;  // Many reductions are ranked ones.
};

inline constexpr CaseOptions kProductsAlone{.max_work = 10'000'000, .has_products_alone = true};

struct RandomCase {
  std::string text;  // A whole `.tw` file.
  ir::Operator op;
  std::vector<SizeRange> ranges;  // Some fixed, some symbolic. The operator is legal at every size in them.
  // Calls at the top of the ranges, at the bottom and between. Some hold ties, NaN, infinities and stray indices.
  std::vector<reference::Arguments> calls;
};

// A seed gives the same case everywhere.
RandomCase random_case(uint64_t seed, const CaseOptions& options = {});

}  // namespace tilewright::test_support
