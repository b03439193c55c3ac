#include "schedules/families/families.h"

#include "compiler/planning/column_sums.h"
#include "compiler/planning/preambles.h"
#include "compiler/planning/ranking_region.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/groups.h"
#include "schedules/families/staged_gather.h"

namespace tilewright::schedules {

using namespace planning;

Families families_for(const Program& program, const Step& step) {
  Families families;
  if (const auto* loop = std::get_if<LoopStep>(&step)) {
    add_sequential(program, *loop, families);
    add_scatter(program, *loop, families);
    add_recurrence(program, *loop, families);
    add_chain(program, *loop, families);
  } else if (const auto* chain = std::get_if<Chain>(&step)) {
    add_chain(program, *chain, families);
  } else if (const auto* routing = std::get_if<Routing>(&step)) {
    add_routing(program, *routing, families);
  } else if (const auto* grouped = std::get_if<GroupedProduct>(&step)) {
    add_contraction(program, *grouped, families);
  } else if (const auto* sweep = std::get_if<Sweep>(&step)) {
    add_sweep(program, *sweep, families);
  } else if (const Nest& nest = std::get<Nest>(step); !rankings_of(nest).empty()) {
    add_ranked(program, nest, families);
  } else if (has_column_sums(nest)) {
    add_rows_and_columns(program, nest, families);
  } else if (split_preamble(program, nest)) {
    add_contraction(program, nest, families);
  } else if (has_shared_tensors(program, nest)) {
    add_block(program, nest, families);
  } else {
    const Nest tiled = with_enough_in_a_block(program, nest);
    add_pointwise(program, tiled, families);
    add_staged_gather(program, nest, families);
    add_reductions(program, tiled, families);
    add_contraction(program, nest, families);
    add_stencil(program, nest, families);
  }
  return families;
}

Refusals refusals_for(const Program& program, const Step& step, bool has_tensor_cores) {
  Refusals refusals;
  if (!has_tensor_cores) add_product_refusals(program, step, refusals);
  const auto* loop = std::get_if<LoopStep>(&step);
  const size_t others = refusals.size();
  add_ranked_refusals(program, step, refusals);
  const auto runs_in_order = [](const auto& family) {
    const bool composes = std::ranges::count(family->choices(), "groups", &Family::Choices::knob) > 0;
    return family->name() == "sequential" || (family->name() == "chain" && !composes);
  };
  if ((loop ? !classify_loops(loop->statement).ordered.empty() : std::holds_alternative<Chain>(step)) &&
      refusals.size() == others && std::ranges::all_of(families_for(program, step), runs_in_order)) {
    refusals.push_back(at_line(loop ? loop->statement.value : std::get<Chain>(step).recurrences[0].step) +
                       "no scan or scatter: the `for` runs in order within a thread; make each element an affine "
                       "function, `min` or `max` of one earlier element, or only add to the target");
  }
  return refusals;
}

}  // namespace tilewright::schedules
