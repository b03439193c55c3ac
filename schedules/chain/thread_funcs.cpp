#include "schedules/chain/thread_funcs.h"

#include <algorithm>

#include "compiler/lowering/rounds.h"

namespace tilewright::schedules {

ChainThreads::ChainThreads(const TiledChain& work, int states, lowering::Symbols& symbols, lowering::Kernel& kernel)
    : work(work), symbols(symbols), states(states), base(symbols, work.nest), outer{thread, part} {
  const ChainTiling& tiling = work.tiling;
  lane = thread % tiling.lanes;
  sharer = thread / tiling.lanes % tiling.share;
  row_thread = thread / (tiling.lanes * tiling.share) % tiling.row_threads();
  group = thread / (tiling.threads / tiling.groups);
  length = symbols.extent(work.chain.time.extent);
  const auto pieces_of = [&](int turns) { return Halide::max((length + (turns - 1)) / turns, 1); };
  parts = tiling.has_parts() ? pieces_of(tiling.turns_in_part()) : 1;
  batches = tiling.has_parts() ? tiling.span : pieces_of(tiling.turns_loaded());

  kernel.root = lowering::named_func("blocks");
  kernel.threads = tiling.threads;
  // Left to itself the assembler saves registers, by starting each load just before its use.
  kernel.blocks_per_processor = std::max(512 / tiling.threads, 1);
  kernel.extents = {tiling.threads, parts};
  const int rows_in_block = tiling.rows_in_block();
  for (auto loop = work.chain.rows.rbegin(); loop != work.chain.rows.rend(); ++loop) {
    const Expr extent = symbols.extent(loop->extent);
    kernel.extents.push_back(outer.size() == 2 ? (extent + (rows_in_block - 1)) / rows_in_block : extent);
    base.bind(*loop, outer.emplace_back("row" + std::to_string(outer.size() - 2)));
  }
  thread_level = Halide::LoopLevel(kernel.root, thread);
}

Halide::Func ChainThreads::define(const std::string& name, const Halide::LoopLevel& level, Exprs values,
                                  const Exprs& earlier) {
  Func func = new_func(name, level);
  for (Expr& value : values) value = lowering::after(earlier, value);
  func(planning::joined({turn, row, state, round}, outer)) = Halide::Tuple(values);
  return func;
}

ChainThreads::Exprs ChainThreads::place(const Spot& spot) const {
  return planning::joined(Exprs{spot.turn, spot.row, spot.state, spot.round}, Exprs(outer.begin(), outer.end()));
}

ChainThreads::Exprs ChainThreads::at(const Func& func, const Spot& spot) const { return state_of(func(place(spot))); }

ChainThreads::Exprs ChainThreads::extremes(const Effect& effect, const Expr& which_round) const {
  const Spot& last = effect.last;
  return {at(effect.func, {0, 0, 0, which_round})[0],
          at(effect.func, {last.turn, last.row, last.state, which_round})[0]};
}

ChainThreads::Spot ChainThreads::last_spot(const ir::Expr& expr, int turns) const {
  return {turns - 1, work.tiling.vector - 1, has_states(work.chain, expr) ? states - 1 : 0, 0};
}

Halide::Expr ChainThreads::first_turn(const Expr& which_round) const {
  const ChainTiling& tiling = work.tiling;
  return part * tiling.turns_in_part() + ((which_round * tiling.groups + group) * tiling.lanes + lane) * tiling.run;
}

lowering::Values ChainThreads::indices_at(const Spot& spot) const {
  const planning::Chain& chain = work.chain;
  const ChainTiling& tiling = work.tiling;
  lowering::Values values = base.fresh();
  values.bind(chain.time, first_turn(spot.round) + spot.turn, std::max(tiling.turns_loaded(), tiling.turns_in_part()));
  if (chain.states) values.bind(*chain.states, sharer * states + spot.state, tiling.share * states);
  if (!chain.rows.empty()) {
    values.bind(chain.rows.back(), (outer[2] * tiling.row_threads() + row_thread) * tiling.vector + spot.row,
                tiling.rows_in_block());
  }
  return values;
}

ir::Expr ChainThreads::name(lowering::Values& values, const Expr& value, ElementType type) {
  ir::Expr placeholder = ir::scalar(--placeholders_, type);
  values.define(placeholder, value);
  return placeholder;
}

}  // namespace tilewright::schedules
