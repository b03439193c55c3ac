#include "compiler/planning/short_reductions.h"

#include <algorithm>
#include <map>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kMostUnrolledTerms = 4;
constexpr size_t kMostNodesOfUnrolledTerm = 16;
constexpr double kLeastRepeatsOfUnrolled = 64;

Expr unrolled(const Program& program, const Expr& expr) {
  static const std::map<Op, Op> joins = {
      {Op::Sum, Op::Add}, {Op::Product, Op::Mul}, {Op::MaxOver, Op::Max}, {Op::MinOver, Op::Min}};
  if (!joins.contains(expr->op) || !is_float(expr->type)) return expr;
  const int64_t terms = constant_of(expr->extent()).value_or(0);
  const auto is_computed = [&](const Expr& node) {
    return ir::is_reduction(node->op) || (is_read(node) && program.tensor(node->id).role != ir::Role::Input);
  };
  if (terms < 1 || terms > kMostUnrolledTerms || node_count(expr) > kMostNodesOfUnrolledTerm ||
      ir::any_node(expr->term(), is_computed)) {
    return expr;
  }
  const auto term = [&](int64_t at) { return ir::substitute(expr->term(), {{expr->id, ir::integer(at)}}); };
  Expr total = term(0);
  for (int64_t at = 1; at < terms; ++at) total = ir::binary(joins.at(expr->op), total, term(at));
  return total;
}

}  // namespace

void unroll_short_reductions(const Program& program, ir::Statements& statements) {
  Bounds bounds(program);
  std::map<int, double> largest_reader;  // By tensor, its turns.
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    const double turns = bounds.most(extents_of(statement->loops));
    if (statement->kind != ir::Statement::Kind::Define) continue;
    if (program.tensor(statement->target).role == ir::Role::Let && has_reduction(statement->value) &&
        largest_reader[statement->target] >= kLeastRepeatsOfUnrolled * turns) {
      statement->value = ir::rewrite(statement->value, [&](const Expr& expr) { return unrolled(program, expr); });
    }
    for (int tensor : program.owners_read(*statement)) largest_reader[tensor] = std::max(largest_reader[tensor], turns);
  }
}

}  // namespace tilewright::planning
