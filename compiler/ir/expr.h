// Typed, immutable expressions. Subexpressions are shared.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/plan/element_type.h"

namespace tilewright::ir {

enum class Op {
  // Leaves. `id` numbers the size, the index or the scalar parameter.
  Integer,  // `integer`; also the two booleans.
  Real,     // `real`
  Size,
  Index,
  Scalar,
  Read,  // Tensor `id` at `operands`; 0 out of range.
  Cast,  // To `cast_type`, rounding or saturating, and widened again to `type`.
  // Both operands have one type. Float Mod takes the divisor's sign; float Min and Max propagate NaN.
  Add,
  Sub,
  Mul,
  Div,
  Mod,
  Min,
  Max,
  Pow,
  Less,
  LessEqual,
  Equal,
  NotEqual,
  And,
  Or,
  Not,
  Where,
  Neg,
  Abs,
  // Floats only.
  Floor,
  Exp,
  Log,
  Sqrt,
  Rsqrt,
  Sin,
  Cos,
  Tanh,
  Sigmoid,
  Erf,
  Exp2,
  Log2,
  Log1p,
  Expm1,
  Round,  // To even.
  Tf32,   // Rounds an `f32` to ten bits of mantissa.
  // Of two integers. A count outside 0..63 shifts everything out.
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,
  ShiftRight,  // Keeps the sign.
  Random,      // An `f32` in [0, 1), from a seed and a counter.
  // Over index `id` from 0 up to `extent()`, of `term()`. One index each; several are written as a nest.
  Sum,
  Product,
  MaxOver,
  MinOver,
  ArgMax,
  ArgMin,
  // The index of the term at `place()` in descending or ascending order. The place does not use index `id`.
  ArgMaxAt,
  ArgMinAt,
};

struct Node;
using Expr = std::shared_ptr<const Node>;

struct Node {
  Op op = Op::Integer;
  ElementType type = ElementType::I64;  // Always Bool, I64, F32 or F64.
  // What a Cast converts to; for MaxOver and MinOver, the type whose limit an empty range gives.
  ElementType cast_type = ElementType::I64;
  int id = -1;
  int64_t integer = 0;
  double real = 0;
  std::vector<Expr> operands;

  // Derived from the above by `make`.
  size_t hash = 0;
  std::vector<int> free_indices;  // Sorted.
  int reduction_depth = 0;        // Of reductions within reductions.

  int line = 0;  // Of the statement that it comes from, where known. It is no part of the structure.

  const Expr& extent() const { return operands[0]; }
  const Expr& term() const { return operands[1]; }
  const Expr& place() const { return operands[2]; }
};

// The type that values of `stored` have in expressions.
constexpr ElementType value_type(ElementType stored) {
  if (is_half(stored) || is_narrow_float(stored)) return ElementType::F32;
  return is_integer(stored) ? ElementType::I64 : stored;
}

constexpr bool is_reduction(Op op) { return op >= Op::Sum; }
constexpr bool is_arg_reduction(Op op) { return op >= Op::ArgMax; }
constexpr bool is_ranked(Op op) { return op >= Op::ArgMaxAt; }
constexpr bool is_bitwise(Op op) { return op >= Op::BitAnd && op <= Op::ShiftRight; }
constexpr bool is_comparison(Op op) { return op >= Op::Less && op <= Op::NotEqual; }

Expr make(Node node);
Expr with_operands(const Expr& original, std::vector<Expr> operands);

Expr integer(int64_t value);
Expr boolean(bool value);
Expr real(double value, ElementType type);
Expr number(int64_t value, ElementType type);  // Of any value type.
Expr size(int id);
Expr index(int id);
Expr scalar(int id, ElementType stored);
Expr read(int tensor, ElementType stored, std::vector<Expr> indices);
Expr cast(ElementType to, const Expr& value);  // `value` itself where nothing would change.
Expr unary(Op op, const Expr& a);
Expr binary(Op op, const Expr& a, const Expr& b);
Expr where(const Expr& condition, const Expr& a, const Expr& b);
Expr reduce(Op op, int index, const Expr& extent, const Expr& term);
Expr ranked(Op op, int index, const Expr& extent, const Expr& term, const Expr& place);

// Structural equality; the names of reduction indices count.
bool equal(const Expr& a, const Expr& b);
bool uses_index(const Expr& expr, int index);
inline bool is_index(const Expr& expr, int index) { return expr->op == Op::Index && expr->id == index; }
inline bool is_read_of(const Expr& expr, int tensor) { return expr->op == Op::Read && expr->id == tensor; }
inline bool has_reduction(const Expr& expr) { return expr->reduction_depth > 0; }

// For maps and sets keyed by structure.
struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};
struct ExprEqual {
  bool operator()(const Expr& a, const Expr& b) const { return equal(a, b); }
};
using ExprSet = std::unordered_set<Expr, ExprHash, ExprEqual>;
template <typename Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash, ExprEqual>;

void add_distinct(std::vector<Expr>& list, const Expr& expr);

}  // namespace tilewright::ir
