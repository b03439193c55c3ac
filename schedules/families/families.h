// Each function adds its family where the step's structure matches it.
#pragma once

#include "schedules/launch.h"

namespace tilewright::schedules {

void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_reductions(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_contraction(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_block(const planning::Program& program, const planning::Nest& nest, Families& families);

void add_sequential(const planning::Program& program, const planning::LoopStep& step, Families& families);
void add_scatter(const planning::Program& program, const planning::LoopStep& step, Families& families);
void add_recurrence(const planning::Program& program, const planning::LoopStep& step, Families& families);

// All of a small operator as the phases of one block, where that is possible.
std::optional<planning::Nest> as_one_block(planning::Program& program);

// The element at `indices` as it was before a `for`.
ir::Expr value_before(const planning::Program& program, const planning::LoopStep& step,
                      const std::vector<ir::Expr>& indices);

}  // namespace tilewright::schedules
