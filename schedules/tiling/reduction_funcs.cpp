// A nest's reductions.
#include <algorithm>

#include "compiler/planning/algebra.h"
#include "schedules/common/register_funcs.h"
#include "schedules/tiling/nest_funcs.h"
#include "schedules/tiling/short_windows.h"

namespace tilewright::schedules {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::RDom;
using Halide::Var;
using lowering::Values;

namespace {

using State = lowering::Accumulator::State;

// A thread sums at most this many rounds into one accumulator, so that a long sum keeps its precision.
constexpr int kRoundsInChunk = 512;

Halide::Tuple updated_over(const RDom& domain, State state) {
  for (Expr& part : state) part = lowering::over_domain(domain, part);
  return Halide::Tuple(state);
}

}  // namespace

void NestFuncs::compute_reductions_at(Values& values, const LoopLevel& level, int lanes) {
  const bool unrolls_all = unrolls_windows(tiling_, window_terms(program_, nest_));
  values.on_reduction = [this, level, lanes, unrolls_all](Values& user, const ir::Expr& reduction) {
    const bool is_innermost = unrolls_all || !has_reduction(reduction->term());
    const ir::Loop loop{reduction->id, reduction->extent()};
    if (!is_row_reduction(program_, nest_, reduction)) {
      return define_reductions(
          {reduction}, user, level,
          lanes > 0 ? shared_walk(loop, user, is_innermost, true, lanes) : serial_walk(loop, user, is_innermost))[0];
    }
    if (!row_results_.contains(reduction)) {
      const auto inner = outermost(reduction->term(), [&](const ir::Expr& e) { return ir::is_reduction(e->op); });
      const bool is_leaf = unrolls_all || std::ranges::all_of(inner, [&](const ir::Expr& e) {
                             return is_row_reduction(program_, nest_, e);
                           });
      const Siblings together = siblings_of(reduction, siblings_);
      const Walk walk = shared_walk({together[0]->id, together[0]->extent()}, row_values_, is_leaf, true);
      const std::vector<Expr> results = define_reductions(together, row_values_, row_level_, walk);
      for (size_t i = 0; i < together.size(); ++i) row_results_[together[i]] = results[i];
    }
    return row_results_.at(reduction);
  };
}

std::vector<Expr> NestFuncs::define_reductions(const Siblings& reductions, Values& user, const LoopLevel& level,
                                               const Walk& walk) {
  const ir::Expr& reduction = reductions[0];
  const int count = static_cast<int>(reductions.size());
  Values values = user.fresh();
  std::vector<Var> outer = rows_;
  std::vector<Expr> at = as_exprs(rows_);
  for (int index : reduction->free_indices) {
    if (is_loop_of(nest_.rows, index)) continue;
    at.push_back(user.index(index));
    values.rebind(index, outer.emplace_back("index" + std::to_string(index)));
  }
  const lowering::Accumulator accumulator(reduction, values.arithmetic());
  const State identity = accumulator.identity();

  const Var chunk("chunk");
  const Expr rounds = walk.rounds_for(known_extent(walk.loop, values));
  const bool is_chunked = walk.rounds > kRoundsInChunk && reduction->op == ir::Op::Sum && is_float(reduction->type);
  const bool combines = is_chunked || walk.tile() > 1;
  const RDom across = lowering::named_domain({{"element", walk.vector},
                                              {"chunk", is_chunked ? 2 : 1},
                                              {"thread", walk.width},
                                              {lowering::kClusterLoop, walk.parts}});
  Func total = new_func("total", level);
  Func partial = new_func("partial", combines ? LoopLevel(total, across[1]) : level);

  const RDom steps = lowering::named_domain({{"step", walk.depth}, {"round", walk.placeholder_rounds()}});
  const Expr step = (chunk * kRoundsInChunk + steps[1]) * walk.depth + steps[0];
  const Expr index = walk.position(element_, lane_, part_, step);
  compute_reductions_at(values, LoopLevel(partial, element_));
  const Expr inside = index < values.extent(walk.loop.extent);
  values.bind(walk.loop, index, walk.tile() * walk.depth);
  const std::vector<ir::Expr> terms = terms_of(reductions);
  if (walk.cached) use_cache(walk, terms, values, {element_, step, lane_, part_});
  stage_common_reads(terms, walk, LoopLevel(partial, steps[1]), {element_, step, lane_, part_}, values);

  // The state of `partial` is that of each reduction in turn.
  const auto share_of = [&](const Halide::FuncRef& all, int sibling) {
    const State state = state_of(all);
    return State(state.begin() + sibling * std::ssize(identity), state.begin() + (sibling + 1) * std::ssize(identity));
  };
  const std::vector<Var> own = joined<Var>({element_, chunk, lane_, part_}, outer);
  State initial;
  for (int i = 0; i < count; ++i) initial = joined(std::move(initial), identity);
  partial(own) = Halide::Tuple(initial);
  State extended;
  for (int i = 0; i < count; ++i) {
    State term = accumulator.of_term(values(terms[i]), index);
    for (size_t part = 0; part < term.size(); ++part) term[part] = Halide::select(inside, term[part], identity[part]);
    extended = joined(std::move(extended), accumulator.extend(share_of(partial(own), i), term));
  }
  partial(own) = updated_over(steps, extended);
  lowering::set_loop_extent(kernel_, partial, 0, steps[1],
                            is_chunked ? Halide::min(rounds - chunk * kRoundsInChunk, kRoundsInChunk) : rounds);
  unroll_rows(partial, {element_});
  unroll_rows(partial.update(), {element_, steps[0], steps[1]});
  partial.update().unroll(steps[0]);
  if (walk.vector > 1) partial.vectorize(element_).update().vectorize(element_);
  std::vector<Expr> results;
  if (!combines) {
    for (int i = 0; i < count; ++i)
      results.push_back(accumulator.result(share_of(partial(joined<Expr>({0, 0, 0, 0}, at)), i)));
    return results;
  }

  // In `total` they are elements of one array, for which the threads meet once.
  const auto of_one_lane = [&] {
    return partial(joined<Expr>({across[0], across[1], across[2], across[3]}, as_exprs(outer)));
  };
  const Var sibling("sibling");
  const std::vector<Var> place = count > 1 ? joined({sibling}, outer) : outer;
  State share = share_of(of_one_lane(), 0);
  for (int i = 1; i < count; ++i) share[0] = Halide::select(sibling == i, share_of(of_one_lane(), i)[0], share[0]);
  total(place) = Halide::Tuple(identity);
  total(place) = updated_over(across, accumulator.combine(state_of(total(place)), share));
  if (is_chunked)
    lowering::set_loop_extent(kernel_, total, 0, across[1], (rounds + (kRoundsInChunk - 1)) / kRoundsInChunk);
  std::vector<Halide::VarOrRVar> inner;
  if (count > 1) {
    total.bound(sibling, 0, count).unroll(sibling).update().unroll(sibling);
    inner.emplace_back(sibling);
  }
  unroll_rows(total, inner);
  unroll_rows(total.update(), joined(inner, {across[0], across[1], across[2], across[3]}));
  walk.spread(total.update().unroll(across[0]), across[2], across[3]);
  kernel_.collectives.emplace(total.name(), accumulator);
  for (int i = 0; i < count; ++i)
    results.push_back(accumulator.result(state_of(total(count > 1 ? joined<Expr>({i}, at) : at))));
  return results;
}

}  // namespace tilewright::schedules
