#include <algorithm>
#include <map>

#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

bool copies_value_to_result(const Draft& draft, const Flow& flow, const ir::Statement& statement) {
  const ir::Expr& read = statement.value;
  if (statement.kind != ir::Statement::Kind::Define || read->op != ir::Op::Read || !flow.is_value(read->id))
    return false;
  const ir::Tensor& result = draft.tensor(statement.target);
  const ir::Tensor& value = draft.tensor(read->id);
  return result.role == ir::Role::Output && result.type == value.type &&
         planning::same_values(result.shape, value.shape) &&
         std::ranges::equal(read->operands, statement.indices, ir::equal);
}

// A piece may take a value in another shape, but not a parameter.
bool may_be_reshaped(const Draft& draft, const Flow& flow, int value) {
  const auto joins_axes = [](const ir::Expr& read) {
    return ir::any_node(read->operands, [](const ir::Expr& at) { return at->op == ir::Op::Mod; });
  };
  return std::ranges::any_of(draft.tensor(value).shape, is_unit) ||
         std::ranges::any_of(flow.readers[value], [&](int reader) {
           return std::ranges::any_of(reads_of(draft.statements[reader], value), joins_axes);
         });
}

}  // namespace

void read_from_results(Draft& draft, const std::vector<std::vector<int>>& groups) {
  const Flow flow(draft);
  std::map<int, int> writes;
  for (const ir::Statement& statement : draft.statements) ++writes[statement.target];
  for (const std::vector<int>& group : groups) {
    for (int member : group) {
      const ir::Statement& copy = draft.statements[member];
      if (!copies_value_to_result(draft, flow, copy) || writes[copy.target] > 1) continue;
      const int value = copy.value->id;
      if (!std::ranges::binary_search(group, flow.definitions[value]) || may_be_reshaped(draft, flow, value)) continue;
      for (int reader : flow.readers[value]) {
        if (std::ranges::binary_search(group, reader)) continue;
        transform(draft.statements[reader],
                  [&](const ir::Expr& root) { return draft.program.redirect(root, value, copy.target); });
      }
    }
  }
}

}  // namespace tilewright::model
