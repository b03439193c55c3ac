// Lets a sum use totals that are not finished yet, where its term factors through them:
//   sum[j](exp(f[j] - h) * w[j] * g)  =  g * exp(shift - h) * sum[j](exp(f[j] - shift) * w[j])
// for any `h` and `g` that do not vary with j. The shift follows the running maximum of `f`.
#pragma once

#include "compiler/planning/sweep.h"

namespace tilewright::planning {

class OnlineTotals {
 public:
  explicit OnlineTotals(Program& program) : program_(&program), sweep_{.axis = program.add_loop(nullptr)} {}

  // The value of a total over `rows` and at most one column, in terms of names; its term may use earlier names.
  // Null where it cannot join the others, and this object is then of no further use.
  ir::Expr add(const ir::Expr& reduction, const std::vector<ir::Loop>& rows, const std::vector<ir::Loop>& column);
  Sweep finish(Nest stores) const;

 private:
  // `varying - fixed`; either may be null for 0.
  struct Difference {
    ir::Expr varying;
    ir::Expr fixed;
  };

  // `where(condition, product(factors) * exp(exponent), 0)`, with a condition that does not vary.
  struct Factored {
    std::vector<ir::Expr> factors;
    Difference exponent;
    ir::Expr condition = ir::boolean(true);
  };

  bool varies(const ir::Expr& expr) const { return ir::uses_index(expr, sweep_.axis.index); }
  bool is_unfinished(const ir::Expr& expr) const;
  ir::Expr in_common_terms(const ir::Expr& reduction);
  ir::Expr add_sum(const ir::Expr& reduction, const MaskedTerm& masked, const std::vector<ir::Loop>& column);
  bool take_factors(const ir::Expr& term, Factored& out) const;
  std::optional<Difference> as_difference(const ir::Expr& expr) const;
  // The number of an equal total, or of this one added.
  int insert(Total total, const Masks& masks);
  ir::Expr new_name(ElementType type, const std::vector<ir::Loop>& loops);
  Masks common_masks() const;
  Masks wanted_rows(const Nest& stores) const;

  Program* program_;
  Sweep sweep_;
  std::vector<ir::Loop> rows_;
  std::vector<Masks> masks_;  // Of each total.
  std::vector<ir::Loop> depths_;
  std::set<int> names_;
};

}  // namespace tilewright::planning
