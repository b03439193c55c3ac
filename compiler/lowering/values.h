// IR expressions as Halide expressions, within one definition of one Func.
#pragma once

#include <functional>
#include <unordered_map>

#include "compiler/lowering/arithmetic.h"
#include "compiler/lowering/symbols.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/nest.h"

namespace tilewright::lowering {

class Values {
 public:
  Values(Symbols& symbols, const planning::Nest& nest);

  // `value` may run up to `overhang` past the loop's extent.
  void bind(const ir::Loop& loop, const Expr& value, int64_t overhang = 0);
  void rebind(int index, const Expr& value) { indices_[index] = value; }
  const Expr& index(int id) const { return indices_.at(id); }
  // Gives an expression a value from elsewhere.
  void define(const ir::Expr& expr, const Expr& value) { known_[expr] = value; }
  // Likewise for the unit that a read would fetch.
  void define_unit(const ir::Expr& read, const Expr& unit) { units_[read] = unit; }
  // The same bindings, for another definition.
  Values fresh() const;

  // An integer is an int32 where its bounds allow.
  Expr operator()(const ir::Expr& expr);
  // An integer is an int64.
  Expr wide(const ir::Expr& expr) { return Halide::cast(value_type(expr->type), (*this)(expr)); }
  // An int32 that is in range for an axis or a loop exactly where the value is.
  Expr position(const ir::Expr& expr);
  Expr extent(const ir::Expr& expr);
  std::vector<Expr> coordinates(const ir::Expr& read);
  Expr unit(const ir::Expr& read);
  // The value of a read, given its unit.
  Expr element(const ir::Expr& read, const Expr& unit);
  // Also drops the write where one of `overhanging` is past its extent.
  Expr write(const planning::Store& store, const std::vector<ir::Loop>& overhanging);

  const Arithmetic& arithmetic() const { return arithmetic_; }
  planning::Bounds& bounds() { return bounds_; }

  std::function<Expr(Values&, const ir::Expr&)> on_reduction;

 private:
  Expr lower(const ir::Expr& expr);
  Expr integer_operation(const ir::Expr& expr);
  Expr conversion(const ir::Expr& expr);

  Symbols* symbols_;
  const planning::Nest* nest_;
  Arithmetic arithmetic_;
  planning::Bounds bounds_;
  std::map<int, Expr> indices_;
  ir::ExprMap<Expr> known_;
  ir::ExprMap<Expr> units_;
};

// Names shared subexpressions. Halide walks an expression as a tree, so each definition must pass through here.
Expr shared_once(const Expr& expr);

}  // namespace tilewright::lowering
