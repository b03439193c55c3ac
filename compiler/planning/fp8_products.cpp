#include "compiler/planning/fp8_products.h"

#include <numeric>

#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

std::optional<ElementType> fp8_type_of(const Program& program, const Expr& expr) {
  if (expr->op == Op::Where && is_number(expr->operands[2], 0)) return fp8_type_of(program, expr->operands[1]);
  if (expr->op != Op::Read && expr->op != Op::Cast) return std::nullopt;
  const ElementType type = expr->op == Op::Read ? program.tensor(expr->id).type : expr->cast_type;
  return ir::is_fp8(type) ? std::optional(type) : std::nullopt;
}

// `root` in terms of the one index `whole`, which counts through `members` for each of `blocks`.
Expr with_one_index(Program& program, const Expr& root, const ir::Loop& blocks, const ir::Loop& members,
                    const Expr& whole) {
  const Expr flat = ir::index(blocks.index) * members.extent + ir::index(members.index);
  const Expr merged = ir::rewrite(root, [&](const Expr& expr) {
    if (expr->type == ElementType::I64 && same_value(expr, flat)) return whole;
    if (expr->op != Op::Read || expr->operands.size() < 2 || !program.merges_parameter_axes) return expr;
    // A tensor whose last two axes are these is read as a view with one.
    const ir::Tensor tensor = program.tensor(expr->id);
    std::vector<Expr> shape(tensor.shape.begin(), tensor.shape.end() - 1);
    std::vector<Expr> at(expr->operands.begin(), expr->operands.end() - 1);
    if (is_written(tensor.role) || tensor.role == ir::Role::Let || is_packed(tensor.type) ||
        !is_index(at.back(), blocks.index) || !is_index(expr->operands.back(), members.index) ||
        !same_value(shape.back(), blocks.extent) || !same_value(tensor.shape.back(), members.extent)) {
      return expr;
    }
    shape.back() = blocks.extent * members.extent;
    at.back() = whole;
    return program.read(program.view(expr->id, tensor.type, shape), at);
  });
  return ir::substitute(merged, {{blocks.index, whole / members.extent}, {members.index, whole % members.extent}});
}

// Where the last block overhangs an operand, the sum may end with that: the other terms are zeros.
Expr without_overhang(const Program& program, const std::vector<Expr>& factors, const ir::Loop& blocks,
                      const ir::Loop& depth, int64_t length) {
  for (const Expr& factor : factors) {
    for (size_t axis = 0; factor->op == Op::Read && axis < factor->operands.size(); ++axis) {
      const Expr& extent = program.tensor(factor->id).shape[axis];
      if (is_index(factor->operands[axis], depth.index) && same_value(ceil_div(extent, length), blocks.extent))
        return extent;
    }
  }
  return depth.extent;
}

// Null where the sums are better left as they are.
Expr joined_sum(Program& program, const Expr& outer, const std::vector<ir::Loop>& rows) {
  std::vector<Expr> factors = factors_of(outer->term());
  const auto inner = std::ranges::find_if(factors, ir::has_reduction);
  if (inner == factors.end() || (*inner)->op != Op::Sum || !fp8_factors(program, (*inner)->term())) return nullptr;
  const ir::Loop blocks{outer->id, outer->extent()};
  const ir::Loop members{(*inner)->id, (*inner)->extent()};
  const int64_t length = constant_of(members.extent).value_or(0);
  if (length <= 0 || !ir::is_length(blocks.extent) ||
      Bounds(program).most({blocks.extent, members.extent}) > plan::kMaxExtent)
    return nullptr;
  *inner = Expr((*inner)->term());
  const ir::Loop depth = program.add_loop(blocks.extent * length);
  const Expr term = with_one_index(program, product(factors), blocks, members, ir::index(depth.index));
  const Expr sum =
      ir::reduce(Op::Sum, depth.index, without_overhang(program, factors_of(term), blocks, depth, length), term);
  const auto found = match_contraction(program, sum, rows);
  return found && ir::is_fp8(found->type) ? sum : nullptr;
}

// `root`, with the sums of blocks written out where a `let` names them.
Expr with_named_sums(const Program& program, const ir::Statements& statements, const ir::Statement& reader,
                     const Expr& root) {
  const auto writers = [&](int tensor) { return std::ranges::count(statements, tensor, &ir::Statement::target); };
  return ir::rewrite(root, [&](const Expr& expr) {
    if (expr->op != Op::Read || program.tensor(expr->id).role != ir::Role::Let || writers(expr->id) != 1) return expr;
    const ir::Statement& named = *std::ranges::find(statements, expr->id, &ir::Statement::target);
    const auto is_product = [&](const Expr& part) { return part->op == Op::Sum && fp8_factors(program, part->term()); };
    const auto may_change = [&](int source) {
      return writers(source) > (program.tensor(source).role != ir::Role::InOut);
    };
    if (named.kind != ir::Statement::Kind::Define || !ir::any_node(named.value, is_product) ||
        std::ranges::any_of(program.owners_read(named), may_change)) {
      return expr;
    }
    Bounds bounds = bounds_in(program, reader);
    return written_out(program, named, expr, bounds);
  });
}

}  // namespace

bool is_same_within_blocks(const Expr& factor, int depth) {
  const Expr rest = replace_outermost(factor, [&](const Expr& expr) -> Expr {
    return group_length(expr, depth).value_or(1) % kShortestScaledBlock == 0 ? ir::integer(0) : nullptr;
  });
  return !ir::uses_index(rest, depth);
}

std::optional<ScaledFp8> as_scaled_fp8(const Program& program, const Expr& operand, int depth) {
  if (operand->type != ElementType::F32) return std::nullopt;
  const std::vector<Expr> factors = factors_of(operand);
  const auto is_scale = [&](const Expr& factor) { return is_same_within_blocks(factor, depth); };
  if (std::ranges::count_if(factors, is_scale) + 1 != std::ssize(factors)) return std::nullopt;
  const Expr& value = *std::ranges::find_if_not(factors, is_scale);
  const auto type = fp8_type_of(program, value);
  return type ? std::optional(ScaledFp8{value, *type, product_of(factors, is_scale)}) : std::nullopt;
}

std::optional<std::vector<Expr>> fp8_factors(const Program& program, const Expr& term) {
  if (term->type != ElementType::F32) return std::nullopt;
  const std::vector<Expr> factors = factors_of(term);
  if (std::ranges::count_if(factors, [&](const Expr& factor) { return fp8_type_of(program, factor).has_value(); }) < 2)
    return std::nullopt;
  std::vector<Expr> parts;
  for (const Expr& factor : factors) {
    const bool is_reciprocal = factor->op == Op::Div && is_number(factor->operands[0], 1);
    for (const Expr& part : factors_of(is_reciprocal ? factor->operands[1] : factor))
      parts.push_back(is_reciprocal ? factor->operands[0] / part : part);
  }
  return parts;
}

int64_t common_group_length(const Expr& expr, int index) {
  int64_t common = 0;
  ir::for_each_node(expr, [&](const Expr& part) { common = std::gcd(common, group_length(part, index).value_or(0)); });
  return common;
}

void narrow_fp8_lets(Program& program, ir::Statements& statements) {
  for (ir::Statement& definition : statements) {
    const int wide = definition.target;
    const ir::Tensor let = program.tensor(wide);
    if (let.role != ir::Role::Let || let.type != ElementType::F32 || definition.kind != ir::Statement::Kind::Define ||
        definition.value->op != Op::Cast || !ir::is_fp8(definition.value->cast_type) ||
        std::ranges::count(statements, wide, &ir::Statement::target) > 1) {
      continue;
    }
    const int narrow = definition.target = program.add_temporary(let.name, definition.value->cast_type, let.shape);
    for (ir::Statement& reader : statements)
      transform(reader, [&](const Expr& root) { return program.redirect(root, wide, narrow); });
  }
}

void join_blocked_sums(Program& program, ir::Statements& statements) {
  const auto has_fp8 = [&](const ir::Statement& statement) {
    return ir::any_node(statement.value, [&](const Expr& expr) { return fp8_type_of(program, expr).has_value(); });
  };
  if (program.target.is_host() || !program.dense || std::ranges::none_of(statements, has_fp8)) return;
  for (ir::Statement& statement : statements) {
    if (statement.kind != ir::Statement::Kind::Define) continue;
    statement.value = replace_outermost(statement.value, [&](const Expr& expr) -> Expr {
      if (!ir::is_reduction(expr->op)) return nullptr;
      if (expr->op != Op::Sum || expr->type != ElementType::F32) return expr;
      const Expr sum = joined_sum(program, with_named_sums(program, statements, statement, expr), statement.loops);
      return sum ? sum : expr;
    });
  }
  drop_unread_values(program, statements);
}

}  // namespace tilewright::planning
