#include "schedules/sweep/live_keys.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// Of the tables of blocks. A mask that needs more is applied to every slice.
constexpr double kMostTabulatedBlocks = 0x1p26;
// To apply a mask of the keys alone to so many scores takes less time than the launches of its table.
constexpr double kFewScores = 0x1p22;
// Beyond any index, and short of overflow.
constexpr int64_t kFar = int64_t{1} << 62;

Expr within_extents(const Expr& value, int64_t low = 0) {
  return least(greatest(value, ir::integer(low)), ir::integer(plan::kMaxExtent + low));
}

Expr at(const Expr& expr, int index, const Expr& value) {
  return ir::rewrite(ir::substitute(expr, {{index, value}}), folded);
}

bool has_data(const Expr& expr) {
  return ir::any_node(expr, [](const Expr& e) { return e->op == Op::Read || e->op == Op::Scalar; });
}

// The first key that a mask lets through, or the first that it no longer does.
struct Limit {
  Expr key;
  bool is_end;
};

// `j / 64 < b` as `j < b * 64`, and the like.
Expr without_quotient(const Expr& order, int axis) {
  for (int side = 0; side < 2; ++side) {
    std::vector<Expr> sides = order->operands;
    const int64_t length = sides[side]->op == Op::Div ? constant_of(sides[side]->operands[1]).value_or(0) : 0;
    if (length < 1 || length > plan::kMaxExtent || ir::uses_index(sides[1 - side], axis) || has_data(sides[1 - side]) ||
        !ir::uses_index(sides[side], axis)) {
      continue;
    }
    sides[side] = order->operands[side]->operands[0];
    sides[1 - side] = sides[1 - side] * length + ((order->op == Op::LessEqual) == (side == 0) ? length - 1 : 0);
    return ir::with_operands(order, sides);
  }
  return order;
}

std::vector<Limit> limits_of_order(const Expr& order, int axis) {
  const auto growth = slope(order->operands[0] - order->operands[1], axis);
  if (!growth || std::abs(*growth) > 1) return {};
  std::vector<Expr> sides;
  for (const Expr& side : order->operands) sides.push_back(at(side, axis, ir::integer(0)));
  if (*growth == 0)
    return {{choose(ir::with_operands(order, sides), ir::integer(plan::kMaxExtent), ir::integer(0)), true}};
  // Data may hold the largest integer, so it is clamped before anything is added to it.
  for (int side = 0; side < 2; ++side) {
    if (has_data(sides[side]) && !has_data(sides[1 - side]) && !is_number(sides[1 - side], 0))
      sides[side] = least(greatest(sides[side], ir::integer(-kFar)), ir::integer(kFar));
  }
  const Expr tie = *growth > 0 ? sides[1] - sides[0] : sides[0] - sides[1];
  const bool is_past_tie = (order->op == Op::LessEqual) == (*growth > 0);
  return {{is_past_tie ? within_extents(tie, -1) + 1 : within_extents(tie), *growth > 0}};
}

// Together they let through just what the mask does. None where it is no interval.
std::vector<Limit> limits_of(const Expr& mask, int axis) {
  const Expr last = ir::integer(plan::kMaxExtent);
  const std::vector<Expr>& sides = mask->operands;
  if (orders_integers(mask)) return limits_of_order(without_quotient(mask, axis), axis);
  if (!ir::uses_index(mask, axis)) return {{choose(mask, last, ir::integer(0)), true}};
  if (mask->op == Op::Equal && sides[0]->type == ElementType::I64) {
    return joined(limits_of(ir::binary(Op::LessEqual, sides[0], sides[1]), axis),
                  limits_of(ir::binary(Op::LessEqual, sides[1], sides[0]), axis));
  }
  if (mask->op != Op::Or) return {};
  const int keyed = ir::uses_index(sides[0], axis) ? 0 : 1;
  std::vector<Limit> own = limits_of(sides[keyed], axis);
  if (!ir::uses_index(sides[1 - keyed], axis)) {
    for (Limit& limit : own) limit.key = choose(sides[1 - keyed], limit.is_end ? last : ir::integer(0), limit.key);
    return own;
  }
  const std::vector<Limit> other = limits_of(sides[1 - keyed], axis);
  if (own.size() != 1 || other.size() != 1 || own[0].is_end != other[0].is_end) return {};
  return {{(own[0].is_end ? greatest : least)(own[0].key, other[0].key), own[0].is_end}};
}

class Slicer {
 public:
  Slicer(Program& program, const TiledSweep& work, std::vector<TiledNest>& before)
      : program_(program),
        work_(work),
        before_(before),
        live_(work.sweep),
        span_(work.tiling.tile_m * work.tiling.cluster),
        keys_(work.tiling.tile_n),
        tasks_(joined(work.batches, {work.tile})) {
    for (const Expr& own : live_.begins) begin_ = combined(begin_, over_rows(own), greatest);
    for (const Expr& own : live_.ends) end_ = combined(end_, over_rows(own), least);
  }

  Slices slices() {
    const Expr key = ir::index(work_.sweep.axis.index);
    Slices out{.slice = program_.add_loop(ceil_div(work_.sweep.axis.extent, keys_)), .end = end_.high};
    out.mask =
        both(both(less(fold(live_.begins, greatest, 0) - 1, key), less(key, fold(live_.ends, least, plan::kMaxExtent))),
             all_of(live_.others));
    const Expr first = begin_.low / keys_;
    const ir::Loop block = program_.add_loop(out.slice.extent);
    const bool has_table = !live_.others.empty() && is_worth_a_table(block);
    const Table table = has_table ? tabulate(block) : Table{};
    const Expr all = has_table
                         ? table.count
                         : choose(less(begin_.low, end_.high), ceil_div(end_.high, keys_) - first, ir::integer(0));
    const Expr part = work_.tiling.parts > 1 ? ir::index(work_.part.index) : ir::integer(0);
    const Expr skipped = slices_before(part, all);
    out.count = slices_before(part + 1, all) - skipped;
    const Expr number = skipped + ir::index(out.slice.index);
    out.block = has_table ? at(table.nth_live, block.index, number) : first + number;
    const Expr is_within =
        both(less(begin_.high - 1, out.block * keys_), less(out.block * keys_ + (keys_ - 1), end_.low));
    out.is_whole =
        both(is_within, has_table ? at(table.is_whole, block.index, out.block) : ir::boolean(live_.others.empty()));
    Bounds bounds(program_);
    bounds.bind(joined(tasks_, {work_.part, work_.row, out.slice}));
    for (Expr* expr : {&out.count, &out.block, &out.is_whole, &out.end}) *expr = bounds.simplify(*expr);
    // Keys overhang, so nothing may be assumed of them here.
    out.mask = Bounds(program_).simplify(out.mask);
    return out;
  }

 private:
  // The least and the greatest value for the rows of a task.
  struct Extremes {
    Expr low;
    Expr high;
  };

  // In terms of a loop over blocks.
  struct Table {
    Expr count;
    Expr nth_live;
    Expr is_whole;
  };

  using Merge = Expr (*)(const Expr&, const Expr&);

  static Extremes combined(const Extremes& a, const Extremes& b, Merge merge) {
    return {merge(a.low, b.low), merge(a.high, b.high)};
  }

  static Expr fold(const std::vector<Expr>& values, Merge merge, int64_t initial) {
    Expr result = ir::integer(initial);
    for (const Expr& value : values) result = merge(result, value);
    return result;
  }

  bool is_worth_a_table(const ir::Loop& block) const {
    Bounds bounds(program_);
    const double blocks = bounds.most(joined(extents_of(tasks_), {block.extent}));
    const bool is_short = bounds.most(block.extent) == 1 || blocks * span_ * keys_ <= kFewScores;
    return blocks <= kMostTabulatedBlocks && (!is_short || ir::uses_index(all_of(live_.others), work_.row.index));
  }

  Expr slices_before(const Expr& part, const Expr& all) const {
    const int64_t parts = work_.tiling.parts;
    return work_.tiling.taper ? all * (part * (ir::integer(2 * parts) - part)) / (parts * parts) : all * part / parts;
  }

  // A row past the last stands for the last.
  Expr row_at(const Expr& within) const {
    return least(ir::index(work_.tile.index) * span_ + within, work_.row.extent - 1);
  }

  // Each value is stored for the loops that any of them uses. Gives the reads.
  std::vector<Expr> stored(const std::vector<Expr>& values, const std::vector<ir::Loop>& loops) {
    Nest nest{{}, {{}}};
    std::ranges::copy_if(loops, std::back_inserter(nest.rows), [&](const ir::Loop& loop) {
      return std::ranges::any_of(values, [&](const Expr& value) { return ir::uses_index(value, loop.index); });
    });
    std::vector<Expr> reads;
    for (const Expr& value : values) {
      const int tensor = program_.add_temporary("live", ElementType::I32, extents_of(nest.rows));
      nest.phases[0].stores.push_back({tensor, indices_of(nest.rows), value});
      reads.push_back(within_extents(program_.read(tensor, indices_of(nest.rows))));
    }
    before_.push_back(launch_of(program_, nest));
    return reads;
  }

  Extremes over_rows(const Expr& bound) {
    const int row = work_.row.index;
    if (const auto direction = direction_of(bound, row)) {
      const Expr first = at(bound, row, ir::index(work_.tile.index) * span_);
      const Expr last = at(bound, row, row_at(ir::integer(span_ - 1)));
      return *direction > 0 ? Extremes{first, last} : Extremes{last, first};
    }
    const ir::Loop within = program_.add_loop(ir::integer(span_));
    const Expr own = at(bound, row, row_at(ir::index(within.index)));
    const std::vector<Expr> reads = stored({ir::reduce(Op::MinOver, within.index, within.extent, own),
                                            ir::reduce(Op::MaxOver, within.index, within.extent, own)},
                                           tasks_);
    return {reads[0], reads[1]};
  }

  Table tabulate(const ir::Loop& block) {
    const Expr others = all_of(live_.others);
    const int area = keys_ * (ir::uses_index(others, work_.row.index) ? span_ : 1);
    const Expr start = ir::index(block.index) * keys_;
    const ir::Loop place = program_.add_loop(ir::integer(area));
    const Expr passes = ir::substitute(others, {{work_.row.index, row_at(ir::index(place.index) / keys_)},
                                                {work_.sweep.axis.index, start + ir::index(place.index) % keys_}});
    const std::vector<ir::Loop> loops = joined(tasks_, {block});
    const Expr passed =
        stored({ir::reduce(Op::Sum, place.index, place.extent, ir::cast(ElementType::I64, passes))}, loops)[0];
    const Expr is_live =
        both(less(ir::integer(0), passed), both(less(start, end_.high), less(begin_.low, start + keys_)));

    const ir::Loop other = program_.add_loop(block.extent);
    const auto count_of = [&](const Expr& condition) {
      return ir::reduce(Op::Sum, other.index, other.extent, ir::cast(ElementType::I64, condition));
    };
    const auto is_up_to_block = [&](const Expr& value) { return less(value - 1, ir::index(block.index)); };
    const auto of_other = [&](const Expr& value) { return at(value, block.index, ir::index(other.index)); };
    const Expr rank = stored({count_of(both(is_up_to_block(ir::index(other.index)), of_other(is_live)))}, loops)[0];
    const Expr nth_live = stored({count_of(is_up_to_block(of_other(rank)))}, loops)[0];
    return {at(rank, block.index, block.extent - 1), least(nth_live, block.extent), equals(passed, ir::integer(area))};
  }

  Program& program_;
  const TiledSweep& work_;
  std::vector<TiledNest>& before_;
  LiveKeys live_;
  int span_;
  int keys_;
  std::vector<ir::Loop> tasks_;
  Extremes begin_{ir::integer(0), ir::integer(0)};
  Extremes end_{ir::integer(plan::kMaxExtent), ir::integer(plan::kMaxExtent)};
};

}  // namespace

LiveKeys::LiveKeys(const Sweep& sweep) {
  for (const Expr& mask : sweep.masks) {
    const std::vector<Limit> limits = limits_of(mask, sweep.axis.index);
    if (limits.empty()) others.push_back(mask);
    for (const Limit& limit : limits) (limit.is_end ? ends : begins).push_back(limit.key);
  }
}

std::optional<int> direction_of(const Expr& expr, int index) {
  if (!ir::uses_index(expr, index)) return 0;
  if (const auto growth = slope(expr, index)) return (*growth > 0) - (*growth < 0);
  if (expr->operands.size() != 2 || expr->type != ElementType::I64) return std::nullopt;
  const auto a = direction_of(expr->operands[0], index);
  const auto b = direction_of(expr->operands[1], index);
  if (!a || !b) return std::nullopt;
  const auto is_positive = [&](int side) { return constant_of(expr->operands[side]).value_or(0) > 0; };
  if ((expr->op == Op::Mul || expr->op == Op::Div) && is_positive(1)) return a;
  if (expr->op == Op::Mul && is_positive(0)) return b;
  const int second = expr->op == Op::Sub ? -*b : *b;
  const bool keeps_order = expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Min || expr->op == Op::Max;
  return keeps_order && *a * second >= 0 ? std::optional(*a != 0 ? *a : second) : std::nullopt;
}

Slices slices_of(Program& program, const TiledSweep& work, std::vector<TiledNest>& before) {
  return Slicer(program, work, before).slices();
}

}  // namespace tilewright::schedules
