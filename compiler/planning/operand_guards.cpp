#include "compiler/planning/operand_guards.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/quotients.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

// Of the terms that a window moves on by for each row. Beyond it, neighbouring rows share too few.
constexpr int64_t kFastestWindow = 4;

class GuardMover {
 public:
  GuardMover(Program& program, const Expr& sum, const std::vector<ir::Loop>& rows)
      : program_(program), rows_(rows), sum_(GuardedSum::of(sum)), bounds_(program) {
    bounds_.bind(joined(rows, sum_.loops));
  }

  Expr moved(const std::optional<ir::Loop>& slides) {
    sum_.simplify(bounds_);
    if (slides && (sum_.loops.size() != 1 || !hold_window_still(*slides))) return nullptr;
    for (size_t i = 0; i < sum_.loops.size(); ++i) {
      if (!ir::is_size_expr(sum_.loops[i].extent) && !run_along_axis(i)) return nullptr;
    }
    sum_.simplify(bounds_);
    if (sum_.loops.empty()) return nullptr;
    Masks outside;
    Masks inside;
    for (const Expr& guard : sum_.guards) {
      if (!sum_.is_implied(program_, guard) && !always_holds(guard))
        (loops_used(guard, sum_.loops).empty() ? outside : inside).push_back(guard);
    }
    bool is_sound = true;
    ir::ExprSet placed;
    sum_.term = with_factors(sum_.term, [&](const Expr& factor) {
      Masks own;
      for (const Expr& guard : inside) {
        if (loops_used(factor, loops_used(guard, sum_.loops)).empty()) continue;
        std::vector<ir::Loop> lacking = loops_used(guard, rows_);
        std::erase_if(lacking, [&](const ir::Loop& row) { return ir::uses_index(factor, row.index); });
        if (lacking.empty()) placed.insert(guard);
        // What no row uses may be NaN.
        const Expr relaxed = for_some(lacking, guard);
        if (relaxed && !always_holds(relaxed)) own.push_back(relaxed);
        is_sound = is_sound && (relaxed || !has_read(guard));
      }
      return guarded(own, factor);
    });
    sum_.guards = outside;
    return is_sound && placed.size() == inside.size() ? sum_.expr() : nullptr;
  }

 private:
  bool hold_window_still(const ir::Loop& row) {
    const ir::Loop loop = sum_.loops[0];
    for (const Expr& read : factor_reads(sum_.term)) {
      for (size_t axis = 0; axis < read->operands.size(); ++axis) {
        const int64_t step = slope(read->operands[axis], loop.index).value_or(0);
        const int64_t drift = slope(read->operands[axis], row.index).value_or(0) * step;
        if ((step != 1 && step != -1) || drift == 0 || drift > kFastestWindow || drift < -kFastestWindow) continue;
        if (!ir::is_size_expr(loop.extent)) return run_along(0, read, axis);
        // It keeps the axis' direction, so that a tile of it is a box.
        const ir::Loop along = program_.add_loop(loop.extent + (row.extent - 1) * std::abs(drift));
        const Expr turn = step > 0 ? ir::index(along.index) : along.extent - 1 - ir::index(along.index);
        exchange(0, along, turn - (ir::index(row.index) - (drift > 0 ? ir::integer(0) : row.extent - 1)) * drift);
        return true;
      }
    }
    return false;
  }

  bool run_along_axis(size_t i) {
    for (const Expr& read : factor_reads(sum_.term)) {
      for (size_t axis = 0; axis < read->operands.size(); ++axis) {
        if (is_index(read->operands[axis], sum_.loops[i].index)) return run_along(i, read, axis);
      }
    }
    return false;
  }

  // Makes loop `i` run over an axis of a factor, outside which the terms are zero.
  bool run_along(size_t i, const Expr& read, size_t axis) {
    const Expr& position = read->operands[axis];
    if (has_read(position)) return false;
    const ir::Loop along = program_.add_loop(program_.tensor(read->id).shape[axis]);
    const Expr offset = ir::substitute(position, {{sum_.loops[i].index, ir::integer(0)}});
    exchange(i, along, (ir::index(along.index) - offset) * slope(position, sum_.loops[i].index).value_or(1));
    return true;
  }

  void exchange(size_t i, const ir::Loop& other, const Expr& turn) {
    const ir::Loop loop = std::exchange(sum_.loops[i], other);
    sum_.guards = joined(sum_.guards, masks_of(in_range({turn}, {loop.extent})));
    sum_.replace(loop.index, turn);
  }

  // A guard that holds wherever `guard` does for some turn of `loops`. Null where that is not known.
  Expr for_some(const std::vector<ir::Loop>& loops, const Expr& guard) {
    if (loops.empty()) return guard;
    const Expr widest = orders_integers(guard) ? at_its_greatest(guard, slack_of(guard), loops) : nullptr;
    return widest ? with_plain_indices(widest, bounds_) : nullptr;
  }

  bool always_holds(const Expr& guard) const {
    const Masks given = masks_of(in_range(indices_of(sum_.loops), extents_of(sum_.loops)));
    return is_number(guard, 1) || std::ranges::any_of(given, [&](const Expr& own) { return follows_from(guard, own); });
  }

  Program& program_;
  const std::vector<ir::Loop>& rows_;
  GuardedSum sum_;
  Bounds bounds_;
};

}  // namespace

Expr with_guards_in_operands(Program& program, const Expr& sum, const std::vector<ir::Loop>& rows,
                             const std::optional<ir::Loop>& slides) {
  return GuardMover(program, sum, rows).moved(slides);
}

}  // namespace tilewright::planning
