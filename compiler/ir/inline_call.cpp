#include "compiler/ir/inline_call.h"

#include <unordered_map>
#include <utility>

#include "compiler/ir/conditions.h"

namespace tilewright::ir {
namespace {

Expr translated(const Call& call, int first_index, const Expr& root) {
  std::unordered_map<const Node*, Expr> rebuilt;
  const Rewriter walk = [&](const Expr& expr) -> Expr {
    if (expr->op == Op::Size) return call.sizes[expr->id];
    if (expr->op == Op::Scalar) return call.scalars.at(expr->id);
    if (const auto found = call.dimensions.find(expr); found != call.dimensions.end()) return found->second;
    if (const auto found = rebuilt.find(expr.get()); found != rebuilt.end()) return found->second;
    Node node = *expr;
    if (node.op == Op::Read) node.id = call.tensors.at(node.id);
    if (node.op == Op::Index || is_reduction(node.op)) node.id += first_index;
    for (Expr& operand : node.operands) operand = walk(operand);
    return rebuilt[expr.get()] = make(std::move(node));
  };
  return walk(root);
}

}  // namespace

Expr in_caller(const Call& call, const Expr& dimension) { return translated(call, 0, dimension); }

void inline_call(Operator& caller, const Operator& callee, Call call) {
  const int first_index = static_cast<int>(caller.index_names.size());
  caller.index_names.insert(caller.index_names.end(), callee.index_names.begin(), callee.index_names.end());
  for (int id = 0; id < std::ssize(callee.tensors); ++id) {
    Tensor let = callee.tensors[id];
    if (let.role != Role::Let) continue;
    if (const std::optional<Condition> condition = as_condition(let)) {
      require(caller, {in_caller(call, condition->left), in_caller(call, condition->right), condition->reason});
      continue;
    }
    let.name = callee.name + "_" + let.name;
    for (Expr& extent : let.shape) extent = in_caller(call, extent);
    call.tensors[id] = caller.add_tensor(std::move(let));
  }
  for (Statement statement : callee.statements) {
    statement.target = call.tensors.at(statement.target);
    transform(statement, [&](const Expr& root) { return translated(call, first_index, root); });
    for (size_t i = 0; i < statement.loops.size(); ++i) {
      statement.loops[i].index += first_index;
      if (statement.kind == Statement::Kind::Define)
        statement.loops[i].extent = caller.tensors[statement.target].shape[i];
    }
    caller.statements.push_back(std::move(statement));
  }
}

}  // namespace tilewright::ir
