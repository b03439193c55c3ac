// In each round a thread composes the links of its run, learns from the threads before it the state that the run starts
// from, and then takes the run's turns as they were written.
#include "schedules/chain/chain_funcs.h"

#include <algorithm>

#include "compiler/ir/narrow_floats.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/rounds.h"
#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"
#include "schedules/chain/chain_model.h"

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

// An element of a thread's round.
struct Spot {
  Expr turn;
  Expr row;
  Expr state;
  Expr round;
};

Exprs parts_of(const Halide::FuncRef& ref) { return ref.size() == 1 ? Exprs{ref} : Halide::Tuple(ref).as_vector(); }

class ChainFuncs {
 public:
  ChainFuncs(const TiledChain& work, lowering::Symbols& symbols)
      : work_(work),
        chain_(work.chain),
        tiling_(work.tiling),
        symbols_(symbols),
        model_(symbols.program(), work.chain),
        states_(model_.states_of_thread(tiling_)),
        base_(symbols, work.nest) {}

  lowering::Kernel build() {
    bind_grid();
    for (size_t stage = 0; stage < chain_.recurrences.size(); ++stage) define_recurrence(stage);
    for (const Store& store : work_.summary ? std::vector<Store>() : chain_.stores) define_store(store);

    Exprs effects = {steps_[0]};
    for (const Effect& effect : effects_) {
      effects = joined(std::move(effects), extremes(effect, steps_[1] * tiling_.depth + steps_[0]));
    }
    rounds_(outer_) = 0;
    rounds_(outer_) = lowering::after(effects, rounds_(outer_));
    rounds_.update().unroll(steps_[0]);
    lowering::set_loop_extent(kernel_, rounds_, 0, steps_[1], batches_);
    kernel_.root(outer_) = rounds_(outer_);
    std::vector<Halide::VarOrRVar> order(outer_.begin(), outer_.end());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    kernel_.root.reorder(order).gpu_lanes(thread_);
    for (size_t i = 1; i < outer_.size(); ++i) kernel_.root.gpu_blocks(outer_[i]);
    return kernel_;
  }

 private:
  // A Func that exists for what it does, and its last element.
  struct Effect {
    Func func;
    Spot last;
  };

  void bind_grid() {
    kernel_.root = lowering::named_func("blocks");
    kernel_.threads = tiling_.threads;
    // Left to itself the assembler saves registers, by starting each load just before its use.
    kernel_.blocks_per_processor = std::max(512 / tiling_.threads, 1);
    outer_ = {thread_, part_};
    kernel_.extents = {tiling_.threads, tiling_.parts};
    const int rows_in_block = tiling_.row_threads() * tiling_.vector;
    for (auto row = chain_.rows.rbegin(); row != chain_.rows.rend(); ++row) {
      const Expr extent = symbols_.extent(row->extent);
      kernel_.extents.push_back(outer_.size() == 2 ? (extent + (rows_in_block - 1)) / rows_in_block : extent);
      base_.bind(*row, outer_.emplace_back("row" + std::to_string(outer_.size() - 2)));
    }
    // The parts that a summary reads last are still in the cache when the next launch starts with them.
    base_.bind(work_.part, work_.summary ? tiling_.parts - 1 - part_ : Expr(part_));
    lane_ = thread_ % tiling_.lanes;
    sharer_ = thread_ / tiling_.lanes % tiling_.share;
    row_thread_ = thread_ / (tiling_.lanes * tiling_.share) % tiling_.row_threads();
    group_ = thread_ / (tiling_.threads / tiling_.groups);
    length_ = symbols_.extent(chain_.time.extent);
    const int span = tiling_.turns_loaded() * tiling_.parts;
    batches_ = Halide::max((length_ + (span - 1)) / span, 1);

    thread_level_ = LoopLevel(kernel_.root, thread_);
    rounds_ = new_func("rounds", thread_level_);
    batch_level_ = LoopLevel(rounds_, steps_[1]);
    round_level_ = LoopLevel(rounds_, steps_[0]);
  }

  Func new_func(const std::string& name, const LoopLevel& level) {
    return lowering::named_func(name + std::to_string(funcs_++))
        .compute_at(level)
        .store_in(Halide::MemoryType::Register);
  }

  Spot own() const { return {turn_, row_, state_, round_}; }
  Exprs place(const Spot& spot) const {
    return joined(Exprs{spot.turn, spot.row, spot.state, spot.round}, Exprs(outer_.begin(), outer_.end()));
  }

  // All Funcs have the same arguments, and are read at 0 along those that they do not vary with.
  Func define(const std::string& name, const LoopLevel& level, Exprs values, const Exprs& earlier = {}) {
    Func func = new_func(name, level);
    for (Expr& value : values) value = lowering::after(earlier, value);
    func(joined({turn_, row_, state_, round_}, outer_)) = Halide::Tuple(values);
    return func;
  }

  Func unrolled(Func func) const { return func.unroll(turn_).unroll(row_).unroll(state_).unroll(round_); }

  // Replaces a Func's values, at `turn` of its own spot.
  void update(Func& func, const Expr& turn, Exprs values,
              const std::optional<Halide::RVar>& loop = std::nullopt) const {
    for (Expr& value : values) value = lowering::after(loop ? Exprs{*loop} : Exprs{}, value);
    func(place({turn, row_, state_, round_})) = Halide::Tuple(values);
    Halide::Stage stage = func.update(func.num_update_definitions() - 1).unroll(row_).unroll(state_);
    if (loop) stage.unroll(*loop);
  }

  bool has_states(const ir::Expr& expr) const { return chain_.states && ir::uses_index(expr, chain_.states->index); }

  Spot narrowed(const ir::Expr& expr, const Spot& spot) const {
    const bool by_turn = ir::uses_index(expr, chain_.time.index);
    const bool by_row = !chain_.rows.empty() && ir::uses_index(expr, chain_.rows.back().index);
    return {by_turn ? spot.turn : 0, by_row ? spot.row : 0, has_states(expr) ? spot.state : 0,
            by_turn ? spot.round : 0};
  }

  Exprs extremes(const Effect& effect, const Expr& round) const {
    const Spot& last = effect.last;
    return {effect.func(place({0, 0, 0, round})), effect.func(place({last.turn, last.row, last.state, round}))};
  }

  Spot last_spot(const ir::Expr& expr, int turns) const {
    return {turns - 1, tiling_.vector - 1, has_states(expr) ? states_ - 1 : 0, 0};
  }

  // Of the thread's run.
  Expr first_turn(const Expr& round) const {
    return (((base_.index(work_.part.index) * batches_ * tiling_.depth + round) * tiling_.groups + group_) *
                tiling_.lanes +
            lane_) *
           tiling_.run;
  }

  Values indices_at(const Spot& spot) const {
    Values values = base_.fresh();
    values.bind(chain_.time, first_turn(spot.round) + spot.turn, int64_t{tiling_.turns_loaded()} * tiling_.parts);
    if (chain_.states) values.bind(*chain_.states, sharer_ * states_ + spot.state, tiling_.share * states_);
    if (!chain_.rows.empty()) {
      values.bind(chain_.rows.back(), (outer_[2] * tiling_.row_threads() + row_thread_) * tiling_.vector + spot.row,
                  int64_t{tiling_.row_threads()} * tiling_.vector);
    }
    return values;
  }

  static void give(Values& values, const ir::Expr& expr, const Expr& value) {
    const bool is_short = expr->type == ElementType::I64 && values.bounds().of(expr).within({-INT32_MAX, INT32_MAX});
    values.define(expr, is_short ? Halide::cast<int32_t>(value) : value);
  }

  // Ready to evaluate `roots`, with the states of the recurrences that have been defined.
  Values values_at(const Spot& spot, const std::vector<ir::Expr>& roots) {
    Values values = indices_at(spot);
    ir::ExprSet held;
    for (size_t stage = 0; stage < turns_.size(); ++stage) {
      const Recurrence& recurrence = chain_.recurrences[stage];
      const Expr state = has_states(recurrence.state) ? spot.state : 0;
      give(values, recurrence.previous, turns_[stage](place({spot.turn, spot.row, state, spot.round})));
      give(values, recurrence.state, turns_[stage](place({spot.turn + 1, spot.row, state, spot.round})));
      held.insert({recurrence.previous, recurrence.state});
    }
    if (turns_.size() < chain_.recurrences.size()) held.insert(chain_.recurrences[turns_.size()].previous);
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
      const Var& along = vectors.axis == Axis::Time ? turn_ : vectors.axis == Axis::Row ? row_ : state_;
      const Var element("element");
      func.split(along, along, element, vectors.width, Halide::TailStrategy::RoundUp)
          .reorder(element, turn_, row_, state_)
          .vectorize(element);
    }
    return unrolled(func);
  }

  // A read is loaded for all rounds of a batch at once, or for the whole walk if the turns share it.
  Expr staged(const ir::Expr& read, const Spot& spot) {
    const ChainModel::Vectors vectors = model_.vectors_of(read, tiling_);
    if (!staged_.contains(read)) {
      const LoopLevel& level = ir::uses_index(read, chain_.time.index) ? batch_level_ : thread_level_;
      staged_[read] =
          vectorized(define("staged", level, {indices_at(in_memory_order(vectors, own())).unit(read)}), vectors);
    }
    return staged_.at(read)(place(narrowed(read, in_memory_order(vectors, spot))));
  }

  // Over a thread's own states, and then over those of the row's other threads.
  Expr reduced(const ir::Expr& reduction, const Spot& spot) {
    const lowering::Accumulator accumulator(reduction, base_.arithmetic());
    if (!reduced_.contains(reduction)) {
      Func total = unrolled(define("total", round_level_, accumulator.identity()));
      const auto here = [&] { return total(place(own())); };
      const auto revise = [&](const Expr& value, const Exprs& loops) {
        here() = lowering::after(loops, value);
        return total.update(total.num_update_definitions() - 1).unroll(turn_).unroll(row_);
      };
      const RDom over = lowering::named_domain({{"own", states_}});
      Values values = values_at({turn_, row_, over[0], round_}, {reduction->term()});
      const Expr inside = values.index(reduction->id) < symbols_.extent(reduction->extent());
      const Expr term = accumulator.of_term(values(reduction->term()), 0)[0];
      revise(accumulator.extend({here()}, {Halide::select(inside, term, accumulator.identity()[0])})[0], {over[0]})
          .unroll(over[0]);
      for (int mask = tiling_.lanes; mask < tiling_.lanes * tiling_.share; mask *= 2)
        revise(accumulator.combine({here()}, {lowering::shuffle_xor(here(), mask)})[0], {});
      reduced_[reduction] = total;
    }
    return accumulator.result({reduced_.at(reduction)(place({spot.turn, spot.row, 0, spot.round}))});
  }

  // The algebra of links is written in the IR, where these stand for Halide's values.
  ir::Expr name(Values& values, const Expr& value, ElementType type) {
    ir::Expr placeholder = ir::scalar(--placeholders_, type);
    values.define(placeholder, value);
    return placeholder;
  }

  // A link is held as its offset, and then its scale if it has one.
  Link link_of(Values& values, const LinkAlgebra& algebra, const Exprs& held) {
    const ElementType type = algebra.type();
    return {algebra.has_scale() ? name(values, held[1], type) : ir::number(1, type), name(values, held[0], type)};
  }

  static Exprs held_as(Values& values, const LinkAlgebra& algebra, const Link& link) {
    return algebra.has_scale() ? Exprs{values.wide(link.offset), values.wide(link.scale)}
                               : Exprs{values.wide(link.offset)};
  }

  Exprs composed(const LinkAlgebra& algebra, const std::vector<Exprs>& links) {
    Values values = base_.fresh();
    std::vector<Link> named;
    named.reserve(links.size());
    for (const Exprs& link : links) named.push_back(link_of(values, algebra, link));
    return held_as(values, algebra, algebra.in_order(named));
  }

  Expr applied(const LinkAlgebra& algebra, const Exprs& link, const Expr& state) {
    Values values = base_.fresh();
    const Link named = link_of(values, algebra, link);
    return values.wide(algebra.apply(named, name(values, state, algebra.type())));
  }

  static Exprs selected(const Expr& condition, Exprs a, const Exprs& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = Halide::select(condition, a[i], b[i]);
    return a;
  }

  Exprs of_round(const Func& func, const Expr& turn = 0) const {
    return parts_of(func(place({turn, row_, state_, round_})));
  }

  // For each lane, the link from the start of its group's stretch to the end of its own run.
  Func scan_lanes(const Links& links) {
    Values values = values_at(own(), {links.link.scale, links.link.offset});
    const Func of_turn = unrolled(define("links", round_level_, held_as(values, links.algebra, links.link)));
    std::vector<Exprs> run;
    run.reserve(tiling_.run);
    for (int turn = 0; turn < tiling_.run; ++turn) run.push_back(of_round(of_turn, turn));
    Func prefix = unrolled(define("prefix", round_level_, composed(links.algebra, run)));
    for (int distance = 1; distance < tiling_.lanes; distance *= 2) {
      const Exprs mine = of_round(prefix);
      Exprs earlier = mine;
      for (Expr& part : earlier) part = lowering::shuffle_up(part, distance);
      const Func received = unrolled(define("received", round_level_, earlier));
      prefix = unrolled(define("prefix", round_level_,
                               selected(lane_ >= distance, composed(links.algebra, {of_round(received), mine}), mine)));
    }
    return prefix;
  }

  // The link of each group's whole stretch, by turn, known to all of the row's threads.
  Func gather_groups(size_t stage, const Func& prefix) {
    const std::optional<LinkTensors>& meeting = work_.stages[stage].meeting;
    Exprs totals = of_round(prefix);
    if (!meeting) {
      for (Expr& part : totals) part = tiling_.lanes > 1 ? lowering::from_last_lane(part, tiling_.lanes) : part;
      return unrolled(define("stretches", round_level_, totals));
    }
    // Rounds alternate between two copies, so that one barrier serves each.
    const auto slot = [&](const Expr& group) {
      return Exprs{round_ % 2, group, state_, row_, row_thread_ * tiling_.share + sharer_};
    };
    Exprs writes;
    for (size_t i = 0; i < totals.size(); ++i) {
      const int tensor = i == 0 ? meeting->offset : meeting->scale;
      writes.push_back(lowering::write_call(symbols_.name(tensor), Store::Mode::Set, lane_ == tiling_.lanes - 1,
                                            totals[i], slot(group_)));
      totals[i] = lowering::read_call(symbols_.name(tensor), symbols_.unit_type(tensor), slot(turn_), true);
    }
    const Effect published{unrolled(define("published", round_level_, {lowering::stores_call(0, writes)})),
                           last_spot(chain_.recurrences[stage].state, 1)};
    const Func met = define("met", round_level_, {lowering::stores_call(0, {lowering::barrier_call()})},
                            extremes(published, round_));
    return unrolled(define("stretches", round_level_, totals, {met(place({0, 0, 0, round_}))}));
  }

  void keep(size_t stage, const Func& carried, const Exprs& values) {
    const Expr effect = lowering::overwrite(carried, place({0, row_, state_, 0}), values);
    effects_.push_back(
        {unrolled(define("kept", round_level_, {effect})), last_spot(chain_.recurrences[stage].state, 1)});
  }

  Exprs of_thread(const Func& carried) const { return parts_of(carried(place({0, row_, state_, 0}))); }

  // The state that a thread's run starts from, where other threads take the turns before it.
  Expr entry_state(size_t stage, const Func& carried) {
    const Links& links = *work_.stages[stage].links;
    const Func prefix = scan_lanes(links);
    const Func stretches = gather_groups(stage, prefix);
    Expr state = of_thread(carried)[0];
    Expr own_start = state;
    for (int group = 0; group < tiling_.groups; ++group) {
      own_start = Halide::select(group_ == group, state, own_start);
      state = applied(links.algebra, of_round(stretches, group), state);
    }
    const Func starts = unrolled(define("starts", round_level_, {own_start, state}));
    keep(stage, carried, {of_round(starts)[1]});
    own_start = of_round(starts)[0];
    if (tiling_.lanes == 1) return own_start;
    const Expr passed = lowering::shuffle_up(applied(links.algebra, of_round(prefix), own_start), 1);
    return Halide::select(lane_ == 0, own_start, of_round(unrolled(define("passed", round_level_, {passed})))[0]);
  }

  void define_summary(size_t stage) {
    const Links& links = *work_.stages[stage].links;
    const LinkAlgebra& algebra = links.algebra;
    Values values = indices_at(own());
    const Func carried = unrolled(
        define("carried", thread_level_, held_as(values, algebra, {ir::number(1, algebra.type()), algebra.neutral()})));
    const Func stretches = gather_groups(stage, scan_lanes(links));
    std::vector<Exprs> all = {of_thread(carried)};
    for (int group = 0; group < tiling_.groups; ++group) all.push_back(of_round(stretches, group));
    const Func whole = unrolled(define("whole", round_level_, composed(algebra, all)));
    keep(stage, carried, of_round(whole));

    const ir::Expr& state = chain_.recurrences[stage].state;
    const Expr is_due = round_ == batches_ * tiling_.depth - 1 && lane_ == 0 && group_ == 0;
    std::vector<ir::Expr> at = indices_of(chain_.rows);
    if (has_states(state)) at.push_back(ir::index(chain_.states->index));
    at.push_back(ir::index(work_.part.index));
    Exprs writes;
    for (const Store& store : work_.summary->write(at, link_of(values, algebra, of_round(whole))))
      writes.push_back(write(values, store, is_due));
    effects_.push_back(
        {unrolled(define("stored", round_level_, {lowering::stores_call(0, writes)})), last_spot(state, 1)});
  }

  void define_recurrence(size_t stage) {
    if (work_.summary && stage + 1 == chain_.recurrences.size()) return define_summary(stage);
    const Recurrence& recurrence = chain_.recurrences[stage];
    const Func carried =
        unrolled(define("carried", thread_level_, {indices_at(own()).wide(work_.stages[stage].start)}));
    const bool is_alone = tiling_.lanes * tiling_.groups == 1;
    Expr entry = is_alone ? of_thread(carried)[0] : entry_state(stage, carried);
    // A short float is rounded only when the `for` ends, but an integer saturates in each turn.
    const ElementType stored = symbols_.program().tensor(recurrence.state->id).type;
    const auto kept = [&](const ir::Expr& value) {
      return ir::is_short_float(stored) ? value : ir::cast(stored, value);
    };
    if (tiling_.composes()) {
      Values values = base_.fresh();
      entry = values.wide(kept(name(values, entry, recurrence.state->type)));
      entry = Halide::select(first_turn(round_) == 0, Halide::Internal::make_zero(entry.type()), entry);
    }
    const Func start = unrolled(define("entry", round_level_, {entry}));

    // Element 0 is the state before the run, and each later one that after a turn.
    Func turns = unrolled(define("turns", round_level_, of_round(start)));
    const RDom run = lowering::named_domain({{"run", tiling_.run}});
    Values values = values_at({run[0], row_, state_, round_}, {recurrence.step});
    give(values, recurrence.previous, of_round(turns, run[0])[0]);
    update(turns, run[0] + 1, {values.wide(kept(recurrence.step))}, run[0]);
    if (is_alone) keep(stage, carried, of_round(turns, tiling_.run));
    turns_.push_back(turns);
  }

  // All that share a row have the results that are not of one state, and the first stores them.
  Expr write(Values& values, Store store, Expr guard) {
    if (!has_states(symbols_.program().read(store.tensor, store.indices))) guard = guard && sharer_ == 0;
    if (chain_.rows.empty()) guard = guard && row_thread_ == 0;
    store.guard = name(values, guard, ElementType::Bool);
    return values.write(store, {});
  }

  void define_store(Store store) {
    const ir::Expr access = symbols_.program().read(store.tensor, store.indices);
    const Func results = unrolled(define("results", round_level_, {values_at(own(), {store.value})(store.value)}));
    const ChainModel::Vectors vectors = model_.vectors_of(access, tiling_);
    const Spot spot = in_memory_order(vectors, own());
    Expr value = of_round(results, spot.turn)[0];
    Expr guard = Halide::Internal::const_true();
    const bool by_turn = ir::uses_index(access, chain_.time.index);
    if (!by_turn) {
      const Expr last = Halide::max(length_ - 1, 0);
      guard = first_turn(round_) == last / tiling_.run * tiling_.run;
      value = of_round(results, 0)[0];
      for (int turn = 1; turn < tiling_.run; ++turn)
        value = Halide::select(last % tiling_.run == turn, of_round(results, turn)[0], value);
    }
    Values values = indices_at(spot);
    store.value = name(values, value, store.value->type);
    const Func stored = define("stored", round_level_, {lowering::stores_call(0, {write(values, store, guard)})});
    effects_.push_back({vectorized(stored, vectors), last_spot(access, by_turn ? tiling_.run : 1)});
  }

  const TiledChain& work_;
  const Chain& chain_;
  const ChainTiling& tiling_;
  lowering::Symbols& symbols_;
  const ChainModel model_;
  const int states_;  // Of a thread.
  Values base_;
  lowering::Kernel kernel_;

  const Var turn_{"turn"};
  const Var row_{"own_row"};
  const Var state_{"state"};
  const Var round_{"round"};
  const Var thread_{lowering::kLaneArgument};
  const Var part_{"stretch"};
  std::vector<Var> outer_;  // The thread, the part, and the rows from the last to the first.
  const RDom steps_ = lowering::named_domain({{"step", tiling_.depth}, {"batch", 2}});
  Expr lane_;
  Expr sharer_;
  Expr row_thread_;
  Expr group_;
  Expr length_;
  Expr batches_;

  Func rounds_;
  LoopLevel thread_level_;
  LoopLevel batch_level_;
  LoopLevel round_level_;
  std::vector<Func> turns_;
  std::vector<Effect> effects_;
  ir::ExprMap<Func> staged_;
  ir::ExprMap<Func> reduced_;
  int funcs_ = 0;
  int placeholders_ = -1;
};

}  // namespace

lowering::Kernel schedule(const TiledChain& work, lowering::Symbols& symbols) {
  return ChainFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
