#include "schedules/sweep/sweep_funcs.h"

#include <cfloat>
#include <numbers>

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"
#include "schedules/product/tile_funcs.h"
#include "schedules/sweep/sweep_model.h"
#include "schedules/sweep/task_funcs.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using ir::Op;
using lowering::Values;
using Level = TaskFuncs::Level;
namespace hi = Halide::Internal;

// In powers of two. A lazy shift lets its exponentials grow this far.
constexpr float kLazyHeadroom = 6;
// Up to here the rounding of a scaled shift leaves the exponentials in range, so one multiply-add subtracts it.
constexpr float kSmallShift = 0x1p20;

Expr fast_path(const Expr& condition, const Expr& fast, const Expr& always) {
  return hi::Call::make(always.type(), lowering::kFastPath, {condition, fast, always}, hi::Call::PureExtern);
}

class SweepFuncs {
 public:
  SweepFuncs(const TiledSweep& work, lowering::Symbols& symbols)
      : work_(work),
        sweep_(work.sweep),
        tiling_(work.tiling),
        symbols_(symbols),
        model_(symbols.program(), work),
        funcs_(work, symbols, model_.grows_with_rows()),
        math_(funcs_.arithmetic()) {}

  lowering::Kernel build() {
    kernel_.tensor_cores = {.operand_type = sweep_.type,
                            .persists = tiling_.persist != 0,
                            .alternates = model_.is_slanted(),
                            .band = tiling_.band,
                            .staging_bytes = model_.staging_bytes(tiling_),
                            .ping_pong = tiling_.ping_pong != 0,
                            .warm_slices = tiling_.warm,
                            .registers = model_.registers(tiling_)};
    for (const ir::Expr& score : scores_of(sweep_)) funcs_.define(score, define_score(score));
    for (size_t i = 0; i < sweep_.totals.size(); ++i) define_total(static_cast<int>(i));

    const Halide::RDom slices = lowering::named_domain({{"own_slice", 2}});
    const Expr count = funcs_.task_value(work_.slices.count);
    Func driver = funcs_.add_func("sweep", Level::Task);
    driver(funcs_.arguments) = lowering::requirement({});
    driver(funcs_.arguments) =
        hi::substitute(funcs_.slice.name(), slices[0], lowering::requirement(joined(corners_, {count, slices[0]})));
    lowering::set_loop_extent(kernel_, driver, 0, slices[0], Halide::cast<int>(count));
    const Expr has_ended = funcs_.at(funcs_.call(driver, Level::Task, false), 0, 0);
    for (auto [name, last] : results_) {
      last.initial = Halide::cast(last.initial.type(), has_ended);
      funcs_.define(name, lowering::carried_call(last));
    }
    define_stores(has_ended);
    funcs_.schedule(kernel_, driver, slices[0]);
    for (auto& [copy, level] : streamed_) copy.compute_at(level);
    return kernel_;
  }

 private:
  // What the sums under a peak need of it in a slice.
  struct Peak {
    Expr fade;  // Takes their earlier terms to the new shift.
    Expr weights;
  };

  bool is_hopper() const { return symbols_.program().target.capability >= 90; }

  // A tile of an operand, as a call at the row or key `along` and the place `across`.
  std::function<Expr(const Expr&, const Expr&)> staged(const SweepOperand& given, const Expr& deeper = 0) {
    if (!given.is_keyed && !given.is_streamed && tiling_.rows_in == SweepTiling::Registers) return in_registers(given);
    // The first of equal operands is a wide total's, if any is, and knows which keys to clear.
    const SweepOperand& operand = *std::ranges::find_if(work_.operands, [&](const SweepOperand& own) {
      return given.is_streamed ? &own == &given : is_same_tile(own, given);
    });
    const Level level = operand.is_keyed || operand.is_streamed ? Level::Slice : Level::Task;
    if (operand.is_streamed || !copies_.contains(&operand)) copies_[&operand] = define_copy(operand, level);
    return [this, &operand, level, deeper, copy = copies_.at(&operand)](const Expr& along, const Expr& across) {
      std::vector<Expr> place(funcs_.arguments.begin(), funcs_.arguments.end());
      place[0] = operand.is_turned ? across : along;
      place[1] = operand.is_turned ? along : across;
      if (level == Level::Task) place[2] = 0;
      return Expr(copy(joined(place, {deeper})));
    };
  }

  Func define_copy(const SweepOperand& operand, Level level) {
    const Halide::Var deeper("deeper");
    const Expr along = operand.is_turned ? funcs_.column : funcs_.row;
    const Expr across = operand.is_turned ? funcs_.row : funcs_.column;
    const ir::Expr is_wanted = less(ir::index(sweep_.axis.index), work_.slices.end);
    const ir::Expr is_used = used_keys(operand, is_wanted);
    Values values = funcs_.values_at(joined(operand.read->operands, {is_wanted, is_used}), along, along);
    values.bind(operand.across, deeper * kStreamedDepth + across, kStreamedDepth);
    Expr element = copied_element(symbols_, values, operand.read, operand.line_axis,
                                  operand.page > 0 ? values(is_wanted) : Expr());
    if (!is_number(is_used, 1)) {
      element = hi::Call::make(element.type(), hi::Call::if_then_else,
                               {values(is_used), element, hi::make_zero(element.type())}, hi::Call::PureIntrinsic);
    }
    Func copy = funcs_.add_func(operand.is_keyed ? "keys" : "rows", level);
    copy(joined(funcs_.arguments, {deeper})) = element;
    const bool streams = std::ranges::any_of(work_.operands, &SweepOperand::is_streamed);
    TaskFuncs::put_in_ring(copy, level == Level::Task              ? model_.row_stages(tiling_)
                                 : streams && !operand.is_streamed ? 2
                                                                   : tiling_.stages);
    kernel_.tensor_cores->copies[copy.name()] = {operand.line_axis,
                                                 operand.page > 0 ? std::gcd(operand.page, tiling_.tile_n) : 0};
    return copy;
  }

  // Where data ends the keys differently for each row, those past the last row's end are unused too.
  ir::Expr used_keys(const SweepOperand& operand, const ir::Expr& is_before_end) const {
    const auto is_it = [&](const Total& total) { return total.operand && ir::equal(total.operand, operand.value); };
    if (std::ranges::none_of(sweep_.totals, is_it) || operand.is_turned) return ir::boolean(true);
    const bool ends_by_data = has_read(work_.slices.end);
    return both(operand.is_used ? operand.is_used : ir::boolean(true),
                ends_by_data ? is_before_end : ir::boolean(true));
  }

  std::function<Expr(const Expr&, const Expr&)> in_registers(const SweepOperand& operand) {
    const ir::Expr is_inside = less(ir::index(operand.across.index), operand.across.extent);
    const ir::Expr value = is_number(operand.across.extent, operand.width)
                               ? operand.value
                               : choose(is_inside, operand.value, ir::real(0, ElementType::F32));
    Values values = funcs_.values_at({value}, funcs_.row, 0);
    values.bind(operand.across, funcs_.column, kWidthMultiple);
    const Expr tile = funcs_.add("rows", Level::Task, true, math_.narrow(sweep_.type, values(value)));
    return
        [this, tile](const Expr& row, const Expr& depth) { return Halide::cast<float>(funcs_.at(tile, row, depth)); };
  }

  Expr define_score(const ir::Expr& score) {
    const SweepOperand& rows = work_.operand(score->term()->operands[0]);
    const SweepOperand& keys = work_.operand(score->term()->operands[1]);
    const Halide::RDom depth = keys.is_streamed ? lowering::named_domain({{"depth", kStreamedDepth}, {"deeper", 2}})
                                                : lowering::named_domain({{"depth", keys.width}});
    const Expr deeper = keys.is_streamed ? Expr(depth[1]) : 0;
    const Expr row = staged(rows, deeper)(funcs_.row, depth[0]);
    const Expr key = staged(keys, deeper)(funcs_.column, depth[0]);
    Func sums = funcs_.add_func("scores", Level::Slice);
    sums(funcs_.arguments) = 0.0F;
    sums(funcs_.arguments) = add_product(sums(funcs_.arguments), row, key);
    on_warpgroups(sums, depth, tiling_.tile_m, tiling_.warpgroups);
    if (keys.is_streamed) {
      lowering::set_loop_extent(kernel_, sums, 0, depth[1], symbols_.extent(ceil_div(score->extent(), kStreamedDepth)));
      if (is_hopper()) sums.async();
      for (const SweepOperand* own : {&rows, &keys})
        streamed_.emplace_back(copies_.at(own), Halide::LoopLevel(sums, depth[1]));
    }
    return funcs_.call(sums, Level::Slice, true);
  }

  // Only slices at an edge pay for the mask.
  Expr masked(const ir::Expr& term, Op reduction) {
    const ir::Expr neutral = neutral_term(reduction);
    const Expr tile = funcs_.tile_of(term);
    if (is_number(work_.slices.is_whole, 1)) return tile;
    const auto [known, is_new] = masked_.try_emplace(choose(work_.slices.mask, term, neutral));
    if (!is_new) return known->second;
    const Expr is_whole = funcs_.values_at({work_.slices.is_whole}, 0, 0)(work_.slices.is_whole);
    const Expr edge = Halide::select(funcs_.lower_term(work_.slices.mask), tile,
                                     lowering::float_constant(Halide::Float(32), neutral->real));
    return known->second = funcs_.add("masked", Level::Slice, true, fast_path(is_whole, tile, edge));
  }

  // What a total adds up, but for its operand.
  Expr weights_of(const Total& total) {
    if (total.peak < 0) return masked(total.term, total.op);
    const Expr exponentials = peaks_.at(total.peak).weights;
    if (is_number(total.term, 1)) return exponentials;
    return funcs_.add("weights", Level::Slice, true, math_.binary(Op::Mul, exponentials, masked(total.term, Op::Sum)));
  }

  void define_total(int number) {
    const Total& total = sweep_.totals[number];
    const Expr weights = weights_of(total);
    const lowering::Accumulator accumulator(ir::reduce(total.op, sweep_.axis.index, sweep_.axis.extent, total.term),
                                            math_);
    const Expr packed =
        total.operand ? funcs_.add("packed", Level::Slice, true, math_.narrow(sweep_.type, weights)) : Expr();
    const auto operand = total.operand ? staged(work_.operand(total.operand)) : nullptr;
    Func func = funcs_.add_func("total", Level::Slice);
    std::vector<Expr> before;
    for (const Expr& initial : accumulator.identity())
      before.push_back(lowering::carried_call({func.name(), static_cast<int>(before.size()), initial}));
    if (total.peak >= 0) {
      const Expr& fade = peaks_.at(total.peak).fade;
      const Expr faded = math_.binary(Op::Mul, before[0], fade);
      before[0] =
          total.operand && tiling_.lazy ? fast_path(math_.binary(Op::Equal, fade, 1.0F), before[0], faded) : faded;
    }
    func(funcs_.arguments) = Halide::Tuple(before);

    const Halide::RDom keys = lowering::named_domain({{"key", tiling_.tile_n}});
    if (total.operand) {
      func(funcs_.arguments) =
          add_product(func(funcs_.arguments), Halide::cast<float>(funcs_.at(packed, funcs_.row, keys[0])),
                      operand(keys[0], funcs_.column));
      on_warpgroups(func, keys, tiling_.tile_m, tiling_.warpgroups);
      if (tiling_.lag) func.async();
    } else {
      std::vector<Expr> state;
      for (size_t i = 0; i < before.size(); ++i)
        state.push_back(funcs_.call(func, Level::Slice, true, static_cast<int>(i)));
      const Expr key = funcs_.at(funcs_.lower_term(ir::index(sweep_.axis.index)), funcs_.row, keys[0]);
      func(funcs_.arguments) =
          Halide::Tuple(accumulator.extend(state, accumulator.of_term(funcs_.at(weights, funcs_.row, keys[0]), key)));
      kernel_.collectives.emplace(func.name(), accumulator);
    }
    const Expr own = funcs_.call(func, Level::Slice, true);
    corners_.push_back(funcs_.at(own, 0, 0));
    corners_.push_back(funcs_.at(own, tiling_.tile_m - 1, total.operand ? work_.operand(total.operand).width - 1 : 0));
    const int result = static_cast<int>(before.size()) - 1;
    results_.emplace_back(total.name, lowering::Carried{func.name(), result, accumulator.identity()[result]});
    if (total.shift) peaks_[number] = define_peak(total, weights, funcs_.at(own, funcs_.row, 0));
  }

  Peak define_peak(const Total& total, const Expr& terms, const Expr& greatest) {
    const auto rate = static_cast<float>(total.rate * std::numbers::log2e);
    const auto minus = [&](const Expr& a, const Expr& b) { return math_.binary(Op::Sub, a, b); };
    const auto scaled = [&](const Expr& a, float factor) { return math_.binary(Op::Mul, a, factor); };
    Func shifts = funcs_.add_func("shift", Level::Slice);
    const lowering::Carried carried{shifts.name(), 0, -FLT_MAX};
    results_.emplace_back(total.shift, carried);
    const Expr before = funcs_.add("before", Level::Slice, false, lowering::carried_call(carried));
    const Expr is_ahead = math_.binary(Op::Less, tiling_.lazy ? kLazyHeadroom / rate : 0.0F, minus(greatest, before));
    shifts(funcs_.arguments) = Halide::select(is_ahead, greatest, before);
    const Expr shift = funcs_.call(shifts, Level::Slice, false);
    const Expr fade = funcs_.add("fade", Level::Slice, false, quick_exp2(scaled(minus(before, shift), rate)));

    const Expr is_small = math_.binary(Op::Less, math_.unary(Op::Abs, shift), kSmallShift / rate);
    const Expr centred = funcs_.add("centred", Level::Slice, true,
                                    fast_path(is_small, terms, minus(terms, Halide::select(is_small, 0.0F, shift))));
    const Expr offset = funcs_.add("offset", Level::Slice, false, Halide::select(is_small, scaled(shift, -rate), 0.0F));
    return {fade, funcs_.add("weights", Level::Slice, true, quick_exp2(math_.multiply_add(centred, rate, offset)))};
  }

  // Each Func of stores requires the one before it, and the last is the root.
  void define_stores(Expr before) {
    for (const Phase& phase : sweep_.nest.phases) {
      for (const Store& store : phase.stores) {
        Values values = funcs_.values_for_store(store.value, phase.spread);
        const Expr write = values.write(store, joined({work_.row}, phase.spread));
        std::vector<int64_t> multiples = work_.size_multiples;
        const bool by_tma =
            is_by_tma(tiling_.store) && can_store_by_tma(symbols_.program(), work_, phase, store, multiples);
        kernel_.root = funcs_.add_func("results", Level::Task);
        kernel_.root(funcs_.arguments) = lowering::shared_once(lowering::stores_call(before, {write}));
        kernel_.tensor_cores->routes[kernel_.root.name()] = by_tma ? kByTma : kDirect;
        const int columns =
            phase.spread.empty()
                ? 1
                : static_cast<int>(ceil_div(values.bounds().most(phase.spread[0].extent), kWidthMultiple) *
                                   kWidthMultiple);
        kernel_.extents = {tiling_.tile_m, columns};
        const Expr own = funcs_.call(kernel_.root, Level::Task, true);
        before = lowering::requirement({funcs_.at(own, 0, 0), funcs_.at(own, tiling_.tile_m - 1, columns - 1)});
      }
    }
  }

  const TiledSweep& work_;
  const Sweep& sweep_;
  const SweepTiling& tiling_;
  lowering::Symbols& symbols_;
  SweepModel model_;
  TaskFuncs funcs_;
  const lowering::Arithmetic& math_;
  lowering::Kernel kernel_;
  std::map<const SweepOperand*, Func> copies_;
  std::vector<std::pair<Func, Halide::LoopLevel>> streamed_;
  ir::ExprMap<Expr> masked_;
  std::map<int, Peak> peaks_;
  std::vector<Expr> corners_;  // Of the totals' tiles.
  std::vector<std::pair<ir::Expr, lowering::Carried>> results_;
};

}  // namespace

lowering::Kernel schedule(const TiledSweep& work, lowering::Symbols& symbols) {
  return SweepFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
