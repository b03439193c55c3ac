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

Expr clamped(const Expr& value, int64_t low = 0) {
  return least(greatest(value, ir::integer(low)), ir::integer(plan::kMaxExtent + low));
}

Expr at(const Expr& expr, int index, const Expr& value) {
  return ir::rewrite(ir::substitute(expr, {{index, value}}), folded);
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
    const bool has_table = !live_.others.empty() &&
                           Bounds(program_).most(joined(extents_of(tasks_), {block.extent})) <= kMostTabulatedBlocks;
    const Table table = has_table ? tabulate(block) : Table{};
    const Expr all = has_table
                         ? table.count
                         : choose(less(begin_.low, end_.high), ceil_div(end_.high, keys_) - first, ir::integer(0));
    const Expr part = work_.tiling.parts > 1 ? ir::index(work_.part.index) : ir::integer(0);
    const Expr skipped = all * part / work_.tiling.parts;
    out.count = all * (part + 1) / work_.tiling.parts - skipped;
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
      reads.push_back(clamped(program_.read(tensor, indices_of(nest.rows))));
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
  const int axis = sweep.axis.index;
  for (const Expr& mask : sweep.masks) {
    const bool orders = (mask->op == Op::Less || mask->op == Op::LessEqual) && !is_float(mask->operands[0]->type);
    const auto growth = orders ? slope(mask->operands[0] - mask->operands[1], axis) : std::nullopt;
    if (!ir::uses_index(mask, axis) && !orders) {
      ends.push_back(choose(mask, ir::integer(plan::kMaxExtent), ir::integer(0)));
    } else if (growth && std::abs(*growth) <= 1) {
      // The key at which both sides are equal. It is clamped first, since data may hold the largest integer.
      const Expr a = at(mask->operands[0], axis, ir::integer(0));
      const Expr b = at(mask->operands[1], axis, ir::integer(0));
      const Expr tie = *growth > 0 ? b - a : a - b;
      const bool is_past_tie = (mask->op == Op::LessEqual) == (*growth > 0);
      const Expr limit = *growth == 0
                             ? choose(ir::with_operands(mask, {a, b}), ir::integer(plan::kMaxExtent), ir::integer(0))
                         : is_past_tie ? clamped(tie, -1) + 1
                                       : clamped(tie);
      (*growth >= 0 ? ends : begins).push_back(limit);
    } else {
      others.push_back(mask);
    }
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
