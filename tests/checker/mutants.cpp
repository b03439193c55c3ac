#include "tests/checker/mutants.h"

#include <fmt/format.h>

#include <utility>

namespace tilewright::test {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kTileRows = 16;
constexpr int kTileColumns = 8;

Expr equals(const Expr& value, int64_t number) { return ir::binary(Op::Equal, value, ir::integer(number)); }
Expr both(const Expr& a, const Expr& b) { return ir::binary(Op::And, a, b); }
Expr is_in_tile(const Expr& index, int length, int tile) {
  return equals(ir::binary(Op::Div, index, ir::integer(length)), tile);
}
Expr zero_where(const Expr& condition, const Expr& value) {
  return ir::where(condition, ir::number(0, value->type), value);
}

}  // namespace

Mutant mutant_of(const ir::Operator& op, int scalar) {
  Mutant mutant{op, {}};
  for (ir::Statement& statement : mutant.op.statements) {
    // A softmax is the same whatever its shift, and so is a sum that starts from zeros.
    if (statement.value->op == Op::MaxOver || statement.value->operands.empty()) continue;
    const auto new_fault = [&](const std::string& what) {
      mutant.faults.push_back(fmt::format("'{}' {}", op.tensors[statement.target].name, what));
      return equals(ir::scalar(scalar, op.tensors[scalar].type), std::ssize(mutant.faults));
    };
    statement.value = ir::rewrite(statement.value, [&](const Expr& expr) {
      if (expr->op == Op::Sum) {
        const Expr drops =
            both(new_fault("drops a term over " + op.index_names[expr->id]), equals(ir::index(expr->id), 1));
        return ir::with_operands(expr, {expr->extent(), zero_where(drops, expr->term())});
      }
      if (expr->op != Op::Read || expr->operands.size() < 2 || op.tensors[expr->id].role == ir::Role::Let) return expr;
      std::vector<Expr> swapped = expr->operands;
      std::swap(swapped.rbegin()[0], swapped.rbegin()[1]);
      return ir::where(new_fault("transposes " + op.tensors[expr->id].name), ir::with_operands(expr, swapped), expr);
    });
    Expr is_lost = new_fault("is zeros");
    if (const std::vector<Expr>& indices = statement.indices; !indices.empty()) {
      Expr in_tile = both(new_fault("drops a tile"), is_in_tile(indices.back(), kTileColumns, 1));
      if (indices.size() > 1) in_tile = both(in_tile, is_in_tile(indices.rbegin()[1], kTileRows, 0));
      is_lost = ir::binary(Op::Or, is_lost, in_tile);
    }
    statement.value = zero_where(is_lost, statement.value);
  }
  return mutant;
}

}  // namespace tilewright::test
