// A nest's phases, each an update of one Func.
#include <algorithm>
#include <bit>

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "schedules/tiling/nest_funcs.h"

namespace tilewright::schedules {

using namespace planning;
using Halide::Expr;
using Halide::LoopLevel;
using Halide::RDom;
using lowering::Values;

// A reduction within a phase of a whole block gets lanes of its own from this length on.
constexpr int64_t kLongReduction = 64;

int NestFuncs::lanes_for_reductions(const Phase& phase) {
  if (!has_shared_tensors_ || !phase.serial.empty()) return 0;
  Bounds bounds = row_values_.bounds();
  bounds.bind(phase.spread);
  const int64_t count = phase.spread.empty() ? 1 : bounds.most(phase.spread.back().extent);
  const auto is_long = [&](const ir::Expr& expr) {
    return ir::is_reduction(expr->op) && !is_row_reduction(program_, nest_, expr) &&
           bounds.most(expr->extent()) >= std::max(kLongReduction, count / 4);
  };
  const bool any_long = ir::any_node(expressions_of(phase), is_long);
  return any_long ? std::max<int>(tiling_.threads / std::bit_ceil<uint64_t>(std::max<int64_t>(count, 1)), 32) : 0;
}

void NestFuncs::define_phase(const Phase& phase) {
  Values values = row_values_.fresh();
  const int update = body_.num_update_definitions();
  const int lanes = lanes_for_reductions(phase);
  const auto is_inner = [&](const ir::Expr& e) {
    return ir::is_reduction(e->op) && !is_row_reduction(program_, nest_, e);
  };
  const bool is_leaf = !ir::any_node(expressions_of(phase), is_inner);
  const std::vector<ir::Loop> loops = joined(phase.spread, phase.serial);

  // Innermost first, five variables for each loop.
  std::vector<Walk> walks;
  std::vector<std::pair<std::string, Expr>> variables = {{"once", 1}};
  Values measure = values;
  for (size_t i = 0; i < loops.size(); ++i) {
    const bool is_innermost = is_leaf && i + 1 == loops.size();
    const bool is_shared = i + 1 == phase.spread.size();
    Walk walk = is_shared ? shared_walk(loops[i], measure, is_innermost, phase.serial.empty() && lanes == 0,
                                        lanes > 0 ? tiling_.threads / lanes : 0)
                          : serial_walk(loops[i], measure, is_innermost);
    if (is_shared && lanes > 0) walk.on_lanes = false;
    measure.bind(loops[i], 0);
    const std::string name = "loop" + std::to_string(i);
    if (i == 0) variables.clear();
    variables.insert(variables.begin(), {{name + "_element", walk.vector},
                                         {name + "_step", walk.depth},
                                         {name + "_round", walk.placeholder_rounds()},
                                         {name + "_thread", walk.width},
                                         {is_shared ? lowering::kClusterLoop : name + "_part", walk.parts}});
    walks.push_back(walk);
  }
  const RDom domain = domain_ = lowering::named_domain(variables);
  compute_reductions_at(values, LoopLevel(body_, domain[0]), lanes);
  if (phase.carried) values.define(carry(phase.carried->type), body_(rows_));
  if (loops.empty() && tiling_.unroll > 1) stage_tile(phase, values);

  std::vector<ir::Loop> overhanging = nest_.rows;
  for (size_t i = 0; i < walks.size(); ++i) {
    const Walk& walk = walks[i];
    const int first = 5 * static_cast<int>(walks.size() - 1 - i);
    const Expr step = domain[first + 2] * walk.depth + domain[first + 1];
    lowering::set_loop_extent(kernel_, body_, update, domain[first + 2],
                              walk.rounds_for(known_extent(walk.loop, values)));
    values.bind(walk.loop, walk.position(domain[first], domain[first + 3], domain[first + 4], step),
                walk.tile() * walk.depth);
    overhanging.push_back(walk.loop);
    if (walk.cached)
      use_cache(walk, expressions_of(phase), values, {domain[first], step, domain[first + 3], domain[first + 4]});
    if (!walk.cached && walks.size() == 1 && walk.depth > 1) {
      stage_round(phase, walk, LoopLevel(body_, domain[2]), step, domain[3], values);
    }
  }
  std::vector<Expr> stores;
  stores.reserve(phase.stores.size());
  for (const Store& store : phase.stores) stores.push_back(values.write(store, overhanging));
  body_(rows_) = lowering::over_domain(
      domain, lowering::stores_call(phase.carried ? values.wide(phase.carried) : Expr(body_(rows_)), stores));

  Halide::Stage stage = body_.update(update).allow_race_conditions();
  std::vector<Halide::VarOrRVar> order;
  for (int i = 0; i < domain.dimensions(); ++i) order.emplace_back(domain[i]);
  unroll_rows(stage, order);
  for (size_t i = 0; i < walks.size(); ++i) {
    const int first = 5 * static_cast<int>(walks.size() - 1 - i);
    walks[i].spread(stage.unroll(domain[first + 1]), domain[first + 3], domain[first + 4]);
    if (walks[i].vector > 1) stage.vectorize(domain[first]);
  }
}

}  // namespace tilewright::schedules
