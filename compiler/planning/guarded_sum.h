// Nested sums, parted from the conditions on integers without which their terms are zero.
#pragma once

#include "compiler/planning/bounds.h"
#include "compiler/planning/masks.h"

namespace tilewright::planning {

struct GuardedSum {
  // A guard is a `where` with a zero, or a factor that is a condition, around any of the sums or any factor of the
  // term.
  static GuardedSum of(const ir::Expr& sum);

  // Each guard lies as far out as it can.
  ir::Expr expr() const;
  // Writes `value` for the index of a loop, and drops that loop.
  void replace(int index, const ir::Expr& value);
  // Works out the indices and the guards, and drops the loops of one turn. It binds the loops in `bounds`.
  void simplify(Bounds& bounds);
  // Whether `guard` can only fail where a factor is read out of range, and so is zero anyway.
  bool is_implied(const Program& program, const ir::Expr& guard) const;

  std::vector<ir::Loop> loops;  // Outermost first.
  Masks guards;
  ir::Expr term;
};

// `term` with each of its factors changed: the parts that make it zero where they are.
ir::Expr with_factors(const ir::Expr& term, const ir::Rewriter& change);
// The distinct ones that are reads.
std::vector<ir::Expr> factor_reads(const ir::Expr& term);

// `term` without the guards of its factors, which are added to `guards`.
ir::Expr without_guards(const ir::Expr& term, Masks& guards);

// Not negative exactly where a comparison of integers holds, and in its lowest terms.
ir::Expr slack_of(const ir::Expr& order);
// Whether one such comparison plainly follows from another.
bool follows_from(const ir::Expr& order, const ir::Expr& premise);

// `root` at the turn of `loops` at which `measure` is greatest. Null unless that is linear in them.
ir::Expr at_its_greatest(const ir::Expr& root, const ir::Expr& measure, const std::vector<ir::Loop>& loops);

// `value` where all of `guards` hold, and zero elsewhere.
ir::Expr guarded(const Masks& guards, const ir::Expr& value);

}  // namespace tilewright::planning
