#include "compiler/gradient/statistics.h"

#include <algorithm>
#include <utility>

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

bool is_plain_index(const Expr& expr) { return expr->op == Op::Index; }

// A matrix product is none: no factor has an element for each of its terms.
bool is_statistic(const Expr& reduction) {
  constexpr int64_t kShortRow = 16;
  if (!is_float(reduction->type)) return false;
  bool is_long = false;
  Expr term = reduction;
  for (; term->op == reduction->op; term = Expr(term->term()))
    is_long = is_long || term->extent()->op != Op::Integer || term->extent()->integer > kShortRow;
  return is_long && ir::any_node(term, [&](const Expr& expr) {
           const bool is_element = ir::is_reduction(expr->op) ||
                                   (expr->op == Op::Read && std::ranges::all_of(expr->operands, is_plain_index));
           return is_element && expr->free_indices == term->free_indices;
         });
}

// `chained` is the kind of a reduction directly around `root`: the two are one.
Expr named_in(Builder& builder, const Expr& root, const Context& context, Op chained = Op::Integer) {
  return replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (!ir::is_reduction(expr->op)) return nullptr;
    Context inside = context;
    inside.push_back({expr->id, expr->extent()});
    std::vector<Expr> operands = expr->operands;
    operands[1] = named_in(builder, expr->term(), inside, expr->op);
    const Expr result = ir::with_operands(expr, std::move(operands));
    const bool is_part = expr == root && expr->op == chained;
    return !is_part && is_statistic(result) ? builder.name_value("statistic", result, context) : result;
  });
}

}  // namespace

ir::Operator with_statistics_named(const ir::Operator& forward) {
  Builder builder;
  builder.op = forward;
  for (ir::Statement statement : std::exchange(builder.op.statements, {})) {
    if (statement.kind == ir::Statement::Kind::Define)
      statement.value = named_in(builder, statement.value, statement.loops);
    builder.append(std::move(statement));
  }
  return std::move(builder.op);
}

ir::ExprMap<Expr> stored_quotient(const Builder& builder, int let, int stored) {
  const ir::Statement* definition = builder.definition_of(let);
  if (!definition) return {};
  Expr read = builder.read(stored, definition->indices);
  for (Expr value = definition->value;;) {
    const std::vector<Expr> operands = value->operands;
    const ir::Statement* source = value->op == Op::Read ? builder.definition_of(value->id) : nullptr;
    if (value->op == Op::Div && builder.reads_sum(operands[0])) return {{value, read}};
    if (value->op == Op::Cast && is_float(value->type)) {
      value = operands[0];
    } else if (value->op == Op::Where && (operands[1]->op == Op::Real || operands[2]->op == Op::Real)) {
      value = operands[operands[2]->op == Op::Real ? 1 : 2];
    } else if (source && std::ranges::is_permutation(operands, definition->indices, ir::equal) &&
               builder.range_conditions(value, definition->loops).empty()) {
      std::map<int, Expr> positions;
      for (size_t axis = 0; axis < operands.size(); ++axis) positions[operands[axis]->id] = source->indices[axis];
      read = ir::substitute(read, positions);
      definition = source;
      value = source->value;
    } else {
      return {};
    }
  }
}

}  // namespace tilewright::gradient
