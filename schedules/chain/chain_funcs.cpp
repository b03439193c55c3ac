// In each round a thread composes the links of its run, learns from the threads before it the state that the run starts
// from, and then takes the run's turns as they were written. A block with only a part of its rows first walks that part
// for the link of each recurrence, and learns from the blocks before it the state that the part starts from.
#include "schedules/chain/chain_funcs.h"

#include <algorithm>

#include "compiler/ir/narrow_floats.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/rounds.h"
#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"
#include "schedules/chain/chain_model.h"
#include "schedules/chain/link_funcs.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::LoopLevel;
using Halide::RDom;
using Halide::Var;
using lowering::Values;
using Axis = ChainModel::Axis;
using Exprs = std::vector<Expr>;

class ChainFuncs {
  using Spot = ChainThreads::Spot;

 public:
  ChainFuncs(const TiledChain& work, lowering::Symbols& symbols)
      : chain_(work.chain),
        tiling_(work.tiling),
        symbols_(symbols),
        model_(symbols.program(), work.chain),
        threads_(work, model_.states_of_thread(tiling_), symbols, kernel_) {
    for (size_t stage = 0; stage < work.stages.size(); ++stage) links_.emplace_back(threads_, stage);
  }

  lowering::Kernel build() {
    for (size_t stage = 0; stage < chain_.recurrences.size(); ++stage) starts_.push_back(start_of_part(stage));
    begin_walk(chain_.recurrences.size());
    for (const Store& store : chain_.stores) define_store(store);
    kernel_.root(threads_.outer) = end_walk();
    // The part is outermost, so that a block waits only for lower-numbered ones.
    std::vector<Halide::VarOrRVar> order(threads_.outer.begin(), threads_.outer.end());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    kernel_.root.reorder(order).gpu_lanes(threads_.thread);
    for (size_t i = 1; i < threads_.outer.size(); ++i) kernel_.root.gpu_blocks(threads_.outer[i]);
    return kernel_;
  }

 private:
  // A loop over the block's rounds.
  struct Walk {
    Func rounds;
    LoopLevel batch_level;
    LoopLevel round_level;
    std::vector<Func> turns;  // Of each recurrence so far.
    std::vector<ChainThreads::Effect> effects;
    ir::ExprMap<Func> staged;
    ir::ExprMap<Func> reduced;
  };

  // Starts a walk that takes the turns of the first so many recurrences.
  void begin_walk(size_t stages) {
    const Func rounds = threads_.new_func("rounds", threads_.thread_level);
    walk_ = {rounds, LoopLevel(rounds, steps_[1]), LoopLevel(rounds, steps_[0])};
    for (size_t stage = 0; stage < stages; ++stage) define_recurrence(stage);
  }

  // What to evaluate for its effects.
  Expr end_walk() {
    Exprs effects = {steps_[0]};
    for (const ChainThreads::Effect& effect : walk_.effects)
      effects = joined(std::move(effects), threads_.extremes(effect, steps_[1] * tiling_.depth + steps_[0]));
    Func& rounds = walk_.rounds;
    rounds(threads_.outer) = 0;
    rounds(threads_.outer) = lowering::after(effects, rounds(threads_.outer));
    rounds.update().unroll(steps_[0]);
    lowering::set_loop_extent(kernel_, rounds, 0, steps_[1], threads_.batches);
    return rounds(threads_.outer);
  }

  Func in_round(const std::string& name, const Exprs& values) { return threads_.hold(name, walk_.round_level, values); }
  Exprs of_round(const Func& func, const Expr& turn = 0) const { return threads_.of_round(func, turn); }

  bool has_states(const ir::Expr& expr) const { return schedules::has_states(chain_, expr); }

  Spot narrowed(const ir::Expr& expr, const Spot& spot) const {
    const bool by_turn = ir::uses_index(expr, chain_.time.index);
    const bool by_row = !chain_.rows.empty() && ir::uses_index(expr, chain_.rows.back().index);
    return {by_turn ? spot.turn : 0, by_row ? spot.row : 0, has_states(expr) ? spot.state : 0,
            by_turn ? spot.round : 0};
  }

  static void give(Values& values, const ir::Expr& expr, const Expr& value) {
    const bool is_short = expr->type == ElementType::I64 && values.bounds().of(expr).within({-INT32_MAX, INT32_MAX});
    values.define(expr, is_short ? Halide::cast<int32_t>(value) : value);
  }

  // Ready to evaluate `roots`, with the states of the recurrences that have been defined.
  Values values_at(const Spot& spot, const std::vector<ir::Expr>& roots) {
    Values values = threads_.indices_at(spot);
    ir::ExprSet held;
    for (size_t stage = 0; stage < walk_.turns.size(); ++stage) {
      const Recurrence& recurrence = chain_.recurrences[stage];
      const Expr state = has_states(recurrence.state) ? spot.state : 0;
      give(values, recurrence.previous, walk_.turns[stage](threads_.place({spot.turn, spot.row, state, spot.round})));
      give(values, recurrence.state, walk_.turns[stage](threads_.place({spot.turn + 1, spot.row, state, spot.round})));
      held.insert({recurrence.previous, recurrence.state});
    }
    if (walk_.turns.size() < chain_.recurrences.size()) held.insert(chain_.recurrences[walk_.turns.size()].previous);
    const auto is_computed = [&](const ir::Expr& expr) { return held.contains(expr) || ir::is_reduction(expr->op); };
    const auto is_staged = [&](const ir::Expr& expr) { return is_read(expr) && !ir::any_node(expr, is_computed); };
    for (const ir::Expr& root : roots) {
      for (const ir::Expr& expr : outermost(root, [&](const ir::Expr& e) { return is_staged(e) || is_computed(e); })) {
        if (is_staged(expr)) values.define_unit(expr, staged(expr, spot));
        if (ir::is_reduction(expr->op)) give(values, expr, reduced(expr, spot));
      }
    }
    return values;
  }

  // The turns of a run, in the order of an access's addresses.
  Spot in_memory_order(const ChainModel::Vectors& vectors, Spot spot) const {
    if (vectors.is_mirrored) spot.turn = tiling_.run - 1 - spot.turn;
    return spot;
  }

  Func vectorized(Func func, const ChainModel::Vectors& vectors) const {
    if (vectors.width > 1) {
      const Var& along = vectors.axis == Axis::Time  ? threads_.turn
                         : vectors.axis == Axis::Row ? threads_.row
                                                     : threads_.state;
      const Var element("element");
      func.split(along, along, element, vectors.width, Halide::TailStrategy::RoundUp)
          .reorder(element, threads_.turn, threads_.row, threads_.state)
          .vectorize(element);
    }
    return threads_.unrolled(func);
  }

  // A read is loaded for all rounds of a batch at once; or for all walks, if the turns share it or are one batch.
  Expr staged(const ir::Expr& read, const Spot& spot) {
    const ChainModel::Vectors vectors = model_.vectors_of(read, tiling_);
    const bool is_kept = tiling_.span == 1 || !ir::uses_index(read, chain_.time.index);
    ir::ExprMap<Func>& loaded = is_kept ? kept_reads_ : walk_.staged;
    if (!loaded.contains(read)) {
      const Expr unit = threads_.indices_at(in_memory_order(vectors, threads_.own())).unit(read);
      loaded[read] =
          vectorized(threads_.define("staged", is_kept ? threads_.thread_level : walk_.batch_level, {unit}), vectors);
    }
    return loaded.at(read)(threads_.place(narrowed(read, in_memory_order(vectors, spot))));
  }

  // Over a thread's own states, and then over those of the row's other threads.
  Expr reduced(const ir::Expr& reduction, const Spot& spot) {
    const lowering::Accumulator accumulator(reduction, threads_.base.arithmetic());
    if (!walk_.reduced.contains(reduction)) {
      Func total = in_round("total", accumulator.identity());
      const auto here = [&] { return total(threads_.place(threads_.own())); };
      const auto revise = [&](const Expr& value, const Exprs& loops) {
        here() = lowering::after(loops, value);
        return total.update(total.num_update_definitions() - 1).unroll(threads_.turn).unroll(threads_.row);
      };
      const RDom over = lowering::named_domain({{"own", threads_.states}});
      Values values = values_at({threads_.turn, threads_.row, over[0], threads_.round}, {reduction->term()});
      const Expr inside = values.index(reduction->id) < symbols_.extent(reduction->extent());
      const Expr term = accumulator.of_term(values(reduction->term()), 0)[0];
      revise(accumulator.extend({here()}, {Halide::select(inside, term, accumulator.identity()[0])})[0], {over[0]})
          .unroll(over[0]);
      for (int mask = tiling_.lanes; mask < tiling_.lanes * tiling_.share; mask *= 2)
        revise(accumulator.combine({here()}, {lowering::shuffle_xor(here(), mask)})[0], {});
      walk_.reduced[reduction] = total;
    }
    return accumulator.result({walk_.reduced.at(reduction)(threads_.place({spot.turn, spot.row, 0, spot.round}))});
  }

  Func link_of_run(size_t stage) {
    const Link& link = threads_.work.stages[stage].links.link;
    Values values = values_at(threads_.own(), {link.scale, link.offset});
    const Func of_turn = in_round("links", links_[stage].held(values, link));
    std::vector<Exprs> run;
    run.reserve(tiling_.run);
    for (int turn = 0; turn < tiling_.run; ++turn) run.push_back(of_round(of_turn, turn));
    return in_round("prefix", links_[stage].composed(run));
  }

  void keep(size_t stage, const Func& carried, const Exprs& values) {
    const Expr effect = lowering::overwrite(carried, threads_.place({0, threads_.row, threads_.state, 0}), values);
    walk_.effects.push_back({in_round("kept", {effect}), threads_.last_spot(chain_.recurrences[stage].state, 1)});
  }

  Func link_of_part(size_t stage) {
    LinkFuncs& links = links_[stage];
    // Where the order is free, the threads meet once, after the walk.
    const bool commutes = threads_.work.stages[stage].links.algebra.commutes();
    begin_walk(stage);
    const Func carried = threads_.hold("carried", threads_.thread_level, links.identity());
    const Func run = link_of_run(stage);
    const Func next = commutes ? run : links.of_block(run, walk_.round_level, tiling_.span * tiling_.depth);
    keep(stage, carried, of_round(in_round("walked", links.composed({threads_.of_thread(carried), of_round(next)}))));
    const Func walked = threads_.hold("walked", threads_.thread_level, threads_.of_thread(carried), {end_walk()});
    return commutes ? links.of_block(walked, threads_.thread_level, 1) : walked;
  }

  Expr start_of_part(size_t stage) {
    if (tiling_.has_parts()) return links_[stage].look_back(link_of_part(stage));
    if (tiling_.composes()) return links_[stage].identity()[0];
    return threads_.base.fresh().wide(ir::number(0, chain_.recurrences[stage].state->type));
  }

  // The state that a thread's run starts from, where other threads take the turns before it.
  Expr entry_state(size_t stage, const Func& carried) {
    LinkFuncs& links = links_[stage];
    const Func prefix = links.scan_lanes(link_of_run(stage), walk_.round_level);
    const Func stretches = links.gather_groups(prefix, walk_.round_level, tiling_.span * tiling_.depth);
    Expr state = threads_.of_thread(carried)[0];
    Expr own_start = state;
    for (int group = 0; group < tiling_.groups; ++group) {
      own_start = Halide::select(threads_.group == group, state, own_start);
      state = links.applied(of_round(stretches, group), state);
    }
    const Func starts = in_round("starts", {own_start, state});
    keep(stage, carried, {of_round(starts)[1]});
    own_start = of_round(starts)[0];
    if (tiling_.lanes == 1) return own_start;
    const Expr passed = lowering::shuffle_up(links.applied(of_round(prefix), own_start), 1);
    return Halide::select(threads_.lane == 0, own_start, of_round(in_round("passed", {passed}))[0]);
  }

  void define_recurrence(size_t stage) {
    const Recurrence& recurrence = chain_.recurrences[stage];
    const Func carried = threads_.hold("carried", threads_.thread_level, {starts_[stage]});
    const bool is_alone = !tiling_.composes();
    Expr entry = is_alone ? threads_.of_thread(carried)[0] : entry_state(stage, carried);
    // A short float is rounded only when the `for` ends, but an integer saturates in each turn.
    const ElementType stored = symbols_.program().tensor(recurrence.state->id).type;
    const auto kept = [&](const ir::Expr& value) {
      return ir::is_short_float(stored) ? value : ir::cast(stored, value);
    };
    if (tiling_.composes()) {
      Values values = threads_.base.fresh();
      entry = values.wide(kept(threads_.name(values, entry, recurrence.state->type)));
      entry =
          Halide::select(threads_.first_turn(threads_.round) == 0, Halide::Internal::make_zero(entry.type()), entry);
    }
    const Func start = in_round("entry", {entry});

    // Element 0 is the state before the run, and each later one that after a turn.
    Func turns = in_round("turns", of_round(start));
    const RDom run = lowering::named_domain({{"run", tiling_.run}});
    Values values = values_at({run[0], threads_.row, threads_.state, threads_.round}, {recurrence.step});
    give(values, recurrence.previous, of_round(turns, run[0])[0]);
    turns(threads_.place({run[0] + 1, threads_.row, threads_.state, threads_.round})) =
        lowering::after({run[0]}, values.wide(kept(recurrence.step)));
    turns.update().unroll(threads_.row).unroll(threads_.state).unroll(run[0]);
    if (is_alone) keep(stage, carried, of_round(turns, tiling_.run));
    walk_.turns.push_back(turns);
  }

  // All that share a row have the results that are not of one state, and the first stores them.
  Expr write(Values& values, Store store, Expr guard) {
    if (!has_states(symbols_.program().read(store.tensor, store.indices))) guard = guard && threads_.sharer == 0;
    if (chain_.rows.empty()) guard = guard && threads_.row_thread == 0;
    store.guard = threads_.name(values, guard, ElementType::Bool);
    return values.write(store, {});
  }

  void define_store(Store store) {
    const ir::Expr access = symbols_.program().read(store.tensor, store.indices);
    const Func results = in_round("results", {values_at(threads_.own(), {store.value})(store.value)});
    const ChainModel::Vectors vectors = model_.vectors_of(access, tiling_);
    const Spot spot = in_memory_order(vectors, threads_.own());
    Expr value = of_round(results, spot.turn)[0];
    Expr guard = Halide::Internal::const_true();
    const bool by_turn = ir::uses_index(access, chain_.time.index);
    if (!by_turn) {
      const Expr last = Halide::max(threads_.length - 1, 0);
      guard = threads_.first_turn(threads_.round) == last / tiling_.run * tiling_.run;
      value = of_round(results, 0)[0];
      for (int turn = 1; turn < tiling_.run; ++turn)
        value = Halide::select(last % tiling_.run == turn, of_round(results, turn)[0], value);
    }
    Values values = threads_.indices_at(spot);
    store.value = threads_.name(values, value, store.value->type);
    const Func stored =
        threads_.define("stored", walk_.round_level, {lowering::stores_call(0, {write(values, store, guard)})});
    walk_.effects.push_back({vectorized(stored, vectors), threads_.last_spot(access, by_turn ? tiling_.run : 1)});
  }

  const Chain& chain_;
  const ChainTiling& tiling_;
  lowering::Symbols& symbols_;
  const ChainModel model_;
  lowering::Kernel kernel_;
  ChainThreads threads_;
  std::vector<LinkFuncs> links_;
  // Bounds inference sees only this extent of the batches.
  const RDom steps_ = lowering::named_domain({{"step", tiling_.depth}, {"batch", tiling_.span == 1 ? 1 : 2}});

  Exprs starts_;  // Each recurrence's state before the block's first turn.
  ir::ExprMap<Func> kept_reads_;
  Walk walk_;
};

}  // namespace

lowering::Kernel schedule(const TiledChain& work, lowering::Symbols& symbols) {
  return ChainFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
