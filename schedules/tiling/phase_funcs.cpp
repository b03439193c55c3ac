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

namespace {

// A reduction within a phase of a whole block gets lanes of its own from this length on.
constexpr int64_t kLongReduction = 64;

// The variables that one loop of a phase is dealt to.
struct WalkVariables {
  Halide::RVar element;
  Halide::RVar step;
  Halide::RVar round;
  Halide::RVar thread;
  Halide::RVar part;
};

struct PhaseDomain {
  RDom domain;
  std::vector<WalkVariables> loops;  // Outermost first, like the walks.
};

// The last of the first `spread` walks is the one that threads share.
PhaseDomain domain_over(const std::vector<Walk>& walks, size_t spread) {
  const auto name = [&](size_t loop, const std::string& role) -> std::string {
    return role == "part" && loop + 1 == spread ? lowering::kClusterLoop : "loop" + std::to_string(loop) + "_" + role;
  };
  std::vector<std::pair<std::string, Expr>> extents;
  for (size_t i = walks.size(); i-- > 0;) {
    extents.insert(extents.end(), {{name(i, "element"), walks[i].vector},
                                   {name(i, "step"), walks[i].depth},
                                   {name(i, "round"), walks[i].placeholder_rounds()},
                                   {name(i, "thread"), walks[i].width},
                                   {name(i, "part"), walks[i].parts}});
  }
  if (walks.empty()) extents.emplace_back("once", 1);
  PhaseDomain result{lowering::named_domain(extents), {}};
  for (size_t i = 0; i < walks.size(); ++i) {
    const auto named = [&](const std::string& role) {
      const auto found = std::ranges::find(extents, name(i, role), &std::pair<std::string, Expr>::first);
      return result.domain[static_cast<int>(found - extents.begin())];
    };
    result.loops.push_back({named("element"), named("step"), named("round"), named("thread"), named("part")});
  }
  return result;
}

}  // namespace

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

  std::vector<Walk> walks;
  Values measure = values;
  for (size_t i = 0; i < loops.size(); ++i) {
    const bool is_innermost = is_leaf && i + 1 == loops.size();
    const bool is_shared = i + 1 == phase.spread.size();
    Walk walk = is_shared ? shared_walk(loops[i], measure, is_innermost, phase.serial.empty() && lanes == 0,
                                        lanes > 0 ? tiling_.threads / lanes : 0)
                          : serial_walk(loops[i], measure, is_innermost);
    if (is_shared && lanes > 0) walk.on_lanes = false;
    measure.bind(loops[i], 0);
    walks.push_back(walk);
  }
  const auto [domain, variables] = domain_over(walks, phase.spread.size());
  compute_reductions_at(values, LoopLevel(body_, domain.x), lanes);
  if (phase.carried) values.define(carry(phase.carried->type), body_(rows_));
  if (loops.empty() && tiling_.unroll > 1) stage_tile(phase, values);
  if (std::ranges::any_of(walks, [](const Walk& walk) { return walk.rounds * walk.depth > 1; }))
    stage_row(phase, values);

  std::vector<ir::Loop> overhanging = nest_.rows;
  for (size_t i = 0; i < walks.size(); ++i) {
    const Walk& walk = walks[i];
    const WalkVariables& at = variables[i];
    const Expr step = at.round * walk.depth + at.step;
    lowering::set_loop_extent(kernel_, body_, update, at.round, walk.rounds_for(known_extent(walk.loop, values)));
    values.bind(walk.loop, walk.position(at.element, at.thread, at.part, step), walk.tile() * walk.depth);
    overhanging.push_back(walk.loop);
    if (walk.cached) use_cache(walk, expressions_of(phase), values, {at.element, step, at.thread, at.part});
    if (!walk.cached && walks.size() == 1 && walk.depth > 1) {
      stage_round(phase, walk, LoopLevel(body_, at.round), {at.element, step, at.thread, at.part}, values);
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
    const WalkVariables& at = variables[i];
    walks[i].spread(stage.unroll(at.step), at.thread, at.part);
    if (walks[i].vector > 1) stage.vectorize(at.element);
  }
}

}  // namespace tilewright::schedules
