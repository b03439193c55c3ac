// What an operator asks of its caller: parameters, their shapes, and conditions on the sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/operator.h"
#include "runtime/plan/plan.h"

namespace tilewright::ir {

// The parameters are the first so many of `op.tensors`.
int parameter_count(const Operator& op);

// Whether a statement reads tensor or scalar `tensor`.
bool is_read(const Operator& op, int tensor);

plan::Signature signature_of(const Operator& op);

// Size expressions that are at most kMaxExtent in every call, because the runtime refuses any other.
std::vector<Expr> limited_extents(const Operator& op);

// Whether `expr` is made of integers, sizes, `+ - * / %`, `min`, `max` and negation alone.
bool is_size_expr(const Expr& expr);

// False only for an integer expression that is plainly never negative.
bool may_be_negative(const Expr& expr);
inline bool is_length(const Expr& expr) { return is_size_expr(expr) && !may_be_negative(expr); }

// These take only size expressions. Where the arithmetic overflows, `evaluate_size` throws UserError.
plan::Formula to_formula(const Expr& expr);
std::optional<int64_t> try_evaluate_size(const Expr& expr, std::span<const int64_t> sizes);
int64_t evaluate_size(const Operator& op, const Expr& expr, std::span<const int64_t> sizes);

// In elements. Throws UserError for a negative dimension, and beyond kMaxExtent or kMaxElements.
std::vector<int64_t> shape_at(const Operator& op, int tensor, std::span<const int64_t> sizes);

// Throws UserError unless every tensor has a legal shape at `sizes`, and the signature's requirements hold.
void check_sizes(const Operator& op, std::span<const int64_t> sizes);

}  // namespace tilewright::ir
