// Which families serve a step.
#pragma once

#include <optional>

#include "compiler/planning/advice.h"
#include "compiler/planning/steps.h"
#include "schedules/families/family.h"

namespace tilewright::schedules {

// Those that match a step; at least one does, unless it is a sweep.
Families families_for(const planning::Program& program, const planning::Step& step);

// Each adds its family where the step's structure matches it.
void add_pointwise(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_reductions(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_rows_and_columns(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_contraction(const planning::Program& program, const planning::Nest& nest, Families& families);
// After `add_contraction`: long windows are left to that.
void add_stencil(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_block(const planning::Program& program, const planning::Nest& nest, Families& families);
void add_ranked(const planning::Program& program, const planning::Nest& nest, Families& families);

void add_sweep(const planning::Program& program, const planning::Sweep& sweep, Families& families);

void add_chain(const planning::Program& program, const planning::Chain& chain, Families& families);
void add_chain(const planning::Program& program, const planning::LoopStep& step, Families& families);

void add_sequential(const planning::Program& program, const planning::LoopStep& step, Families& families);
void add_scatter(const planning::Program& program, const planning::LoopStep& step, Families& families);
void add_recurrence(const planning::Program& program, const planning::LoopStep& step, Families& families);

// Why faster families do not serve a step, given whether its chosen launches use tensor cores.
planning::Refusals refusals_for(const planning::Program& program, const planning::Step& step, bool has_tensor_cores);

// Each adds its family's, where the step resembles what the family takes.
void add_product_refusals(const planning::Program& program, const planning::Step& step, planning::Refusals& refusals);
void add_ranked_refusals(const planning::Program& program, const planning::Step& step, planning::Refusals& refusals);

// All of a small operator as the phases of one block, where that is possible.
std::optional<planning::Nest> as_one_block(planning::Program& program, const ir::Statements& statements);

}  // namespace tilewright::schedules
