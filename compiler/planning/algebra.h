// Arithmetic on IR expressions. The operators fold constants; none of them changes a float's value.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/walk.h"

namespace tilewright::ir {

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
inline Expr operator+(const Expr& a, int64_t b) { return a + number(b, a->type); }
inline Expr operator-(const Expr& a, int64_t b) { return a - number(b, a->type); }
inline Expr operator*(const Expr& a, int64_t b) { return a * number(b, a->type); }
inline Expr operator/(const Expr& a, int64_t b) { return a / number(b, a->type); }
inline Expr operator%(const Expr& a, int64_t b) { return a % number(b, a->type); }

}  // namespace tilewright::ir

namespace tilewright::planning {

// One node simplified, given simple operands.
ir::Expr folded(const ir::Expr& expr);

ir::Expr less(const ir::Expr& a, const ir::Expr& b);
ir::Expr equals(const ir::Expr& a, const ir::Expr& b);
ir::Expr both(const ir::Expr& a, const ir::Expr& b);
ir::Expr choose(const ir::Expr& condition, const ir::Expr& a, const ir::Expr& b);
ir::Expr least(const ir::Expr& a, const ir::Expr& b);
ir::Expr greatest(const ir::Expr& a, const ir::Expr& b);
ir::Expr ceil_div(const ir::Expr& a, int64_t b);
ir::Expr product(const std::vector<ir::Expr>& factors);
ir::Expr in_range(const std::vector<ir::Expr>& indices, const std::vector<ir::Expr>& shape);
// The row-major position of `indices` in `shape`, and back.
ir::Expr flatten(const std::vector<ir::Expr>& indices, const std::vector<ir::Expr>& shape);
std::vector<ir::Expr> unflatten(ir::Expr position, const std::vector<ir::Expr>& shape);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

std::optional<int64_t> constant_of(const ir::Expr& expr);
bool is_number(const ir::Expr& expr, double value);
inline bool is_read(const ir::Expr& expr) { return expr->op == ir::Op::Read; }
inline bool has_read(const ir::Expr& root) { return ir::any_node(root, is_read); }

// Whether two integer expressions are provably equal.
bool same_value(const ir::Expr& a, const ir::Expr& b);
bool same_values(const std::vector<ir::Expr>& a, const std::vector<ir::Expr>& b);
// How much `expr` grows when `index` grows by one, where that is a constant.
std::optional<int64_t> slope(const ir::Expr& expr, int index);

}  // namespace tilewright::planning
