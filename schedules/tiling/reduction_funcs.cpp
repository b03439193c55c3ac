// A nest's reductions.
#include <algorithm>

#include "compiler/planning/algebra.h"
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

// A thread sums at most this many rounds into one accumulator, so that a long sum keeps its precision.
constexpr int kRoundsInChunk = 512;

void NestFuncs::compute_reductions_at(Values& values, const LoopLevel& level, int lanes) {
  const bool unrolls_all = unrolls_windows(tiling_, window_terms(program_, nest_));
  values.on_reduction = [this, level, lanes, unrolls_all](Values& user, const ir::Expr& reduction) {
    const bool is_innermost = unrolls_all || !has_reduction(reduction->term());
    const ir::Loop loop{reduction->id, reduction->extent()};
    if (!is_row_reduction(program_, nest_, reduction)) {
      return define_reduction(
          reduction, user, level,
          lanes > 0 ? shared_walk(loop, user, is_innermost, true, lanes) : serial_walk(loop, user, is_innermost));
    }
    if (!row_results_.contains(reduction)) {
      const auto inner = outermost(reduction->term(), [&](const ir::Expr& e) { return ir::is_reduction(e->op); });
      const bool is_leaf = unrolls_all || std::ranges::all_of(inner, [&](const ir::Expr& e) {
                             return is_row_reduction(program_, nest_, e);
                           });
      const Expr result =
          define_reduction(reduction, row_values_, row_level_, shared_walk(loop, row_values_, is_leaf, true));
      row_results_[reduction] = result;
    }
    return row_results_.at(reduction);
  };
}

Expr NestFuncs::define_reduction(const ir::Expr& reduction, Values& user, const LoopLevel& level, const Walk& walk) {
  Values values = user.fresh();
  std::vector<Var> outer = rows_;
  std::vector<Expr> at = as_exprs(rows_);
  for (int index : reduction->free_indices) {
    if (is_loop_of(nest_.rows, index)) continue;
    at.push_back(user.index(index));
    values.rebind(index, outer.emplace_back("index" + std::to_string(index)));
  }
  const lowering::Accumulator accumulator(reduction, values.arithmetic());
  const auto state_of = [](const Halide::FuncRef& ref) {
    return Halide::Tuple(ref.size() == 1 ? Halide::Tuple(Expr(ref)) : ref).as_vector();
  };
  const auto accumulate = [&](Func& func, const std::vector<Var>& vars, const RDom& domain, const auto& term,
                              auto join) {
    func(vars) = Halide::Tuple(accumulator.identity());
    std::vector<Expr> state = (accumulator.*join)(state_of(func(vars)), term);
    for (Expr& part : state) part = lowering::over_domain(domain, part);
    func(vars) = Halide::Tuple(state);
  };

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
  if (walk.cached) use_cache(walk, {reduction->term()}, values, {element_, step, lane_, part_});
  std::vector<Expr> term = accumulator.of_term(values(reduction->term()), index);
  for (size_t i = 0; i < term.size(); ++i) term[i] = Halide::select(inside, term[i], accumulator.identity()[i]);
  accumulate(partial, joined<Var>({element_, chunk, lane_, part_}, outer), steps, term, &lowering::Accumulator::extend);
  lowering::set_loop_extent(kernel_, partial, 0, steps[1],
                            is_chunked ? Halide::min(rounds - chunk * kRoundsInChunk, kRoundsInChunk) : rounds);
  unroll_rows(partial, {element_});
  unroll_rows(partial.update(), {element_, steps[0], steps[1]});
  partial.update().unroll(steps[0]);
  if (walk.vector > 1) partial.vectorize(element_).update().vectorize(element_);
  if (!combines) return accumulator.result(state_of(partial(joined<Expr>({0, 0, 0, 0}, at))));

  accumulate(total, outer, across,
             state_of(partial(joined<Expr>({across[0], across[1], across[2], across[3]}, as_exprs(outer)))),
             &lowering::Accumulator::combine);
  if (is_chunked)
    lowering::set_loop_extent(kernel_, total, 0, across[1], (rounds + (kRoundsInChunk - 1)) / kRoundsInChunk);
  unroll_rows(total, {});
  unroll_rows(total.update(), {across[0], across[1], across[2], across[3]});
  walk.spread(total.update().unroll(across[0]), across[2], across[3]);
  kernel_.collectives.emplace(total.name(), accumulator);
  return accumulator.result(state_of(total(at)));
}

}  // namespace tilewright::schedules
