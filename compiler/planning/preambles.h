// A few short reductions that only a product's epilogue reads, as a norm's statistics are, need no launch: each block
// of the product computes them for itself, while its first operands are on their way.
#pragma once

#include <optional>
#include <utility>

#include "compiler/planning/steps.h"

namespace tilewright::planning {

// A warp takes a row at a time, and the tensor cores wait meanwhile. Beyond these, a launch is quicker.
inline constexpr double kMostPreambleRows = 8;
inline constexpr int64_t kLongestPreambleRow = 8192;
inline constexpr size_t kMostPreambleReductions = 2;
inline constexpr size_t kMostPreambleResults = 4;

// Makes such a step the first phase of the product's nest, with its results in shared tensors. False if there is none.
bool fold_preambles(Program& program, std::vector<Step>& steps);

// The two steps that such a nest was made of.
std::optional<std::pair<Nest, Nest>> split_preamble(const Program& program, const Nest& nest);

}  // namespace tilewright::planning
