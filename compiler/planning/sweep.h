// Reductions of a product's results, which walk their common axis together so that the product is never stored.
#pragma once

#include <map>

#include "compiler/planning/masks.h"
#include "compiler/planning/nest.h"

namespace tilewright::planning {

// The most columns of one wide total, and of those that one block holds at once.
inline constexpr int64_t kMostColumns = 512;
inline constexpr int64_t kMostColumnsInBlock = 256;

// One reduction along the axis. Its term has at least one score, `sum[c](a * b)`, where only `b` uses the axis.
struct Total {
  ir::Op op = ir::Op::Sum;
  ir::Expr name;  // A read that stands for the result.
  ir::Expr term;

  // A maximum with a `rate` is a peak. It keeps a shift: finite, and close enough to the greatest term so far that
  // `exp(rate * (term - shift))` stays in range.
  double rate = 0;
  ir::Expr shift;  // A read that stands for its last value.
  // A sum with a `peak`, the number of an earlier total, has that exponential as a further factor.
  int peak = -1;

  // A wide total is a second product: its term is multiplied by a 16-bit `operand` of the axis and `column`.
  ir::Expr operand;
  ir::Loop column;
};

struct Sweep {
  // The stores, in terms of the totals' names. A phase is spread over one column, or over nothing.
  Nest nest;
  ir::Loop axis;  // Its extent is only an upper bound; the masks say which keys count.
  Masks masks;
  std::vector<Total> totals;
  ElementType type = ElementType::F16;  // In which the operands of its products meet.
};

void transform(Sweep& sweep, const ir::Rewriter& change);
// The distinct ones, in the order of their first use.
std::vector<ir::Expr> scores_of(const Sweep& sweep);
// The operands that use the axis: of the scores, then of the wide totals.
std::vector<ir::Expr> keyed_operands(const Sweep& sweep);
// With a reduction for each name. It is for reading the expressions, and not for running them.
Nest as_nest(const Sweep& sweep);

// By the tensor that each defines, the statements that are one total: the index of its column, or -1.
using Totals = std::map<int, int>;

// Gives each reduction that can be a total a statement of its own, which computes its scores itself.
Totals expose_totals(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
