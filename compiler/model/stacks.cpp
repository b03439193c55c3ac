#include "compiler/model/stacks.h"

#include <map>
#include <set>
#include <span>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/program.h"

namespace tilewright::model {
namespace {

using ir::Expr;

// A GPU's vectors need that of every slice.
bool has_aligned_slices(const ir::Tensor& tensor) {
  constexpr int64_t kVectorBits = 128;
  int64_t bits = bits_of(tensor.type);
  for (const Expr& extent : std::span(tensor.shape).subspan(1))
    bits = bits * planning::constant_of(extent).value_or(1) % kVectorBits;
  return bits == 0;
}

// By parameter. An output is left whole, since the slices that nothing writes must be zeros.
std::map<int, std::set<int64_t>> used_slices(const planning::Program& program) {
  std::map<int, std::set<int64_t>> slices;
  std::set<int> whole;
  const auto note = [&](int id, const std::vector<Expr>& at) {
    const ir::Tensor& tensor = program.tensor(id);
    if (tensor.role == ir::Role::Let || tensor.role == ir::Role::Output || at.size() < 2) return;
    const int64_t length = planning::constant_of(tensor.shape[0]).value_or(0);
    const int64_t slice = planning::constant_of(program.with_fixed_sizes(at[0])).value_or(-1);
    slices[id].insert(slice);
    if (slice < 0 || slice >= length || !(program.target.is_host() || has_aligned_slices(tensor))) whole.insert(id);
  };
  for (const ir::Statement& statement : program.source().statements) {
    note(statement.target, statement.indices);
    for_each_node(statement, [&](const Expr& expr) {
      if (expr->op == ir::Op::Read) note(expr->id, expr->operands);
    });
  }
  std::erase_if(slices, [&](const auto& used) { return whole.contains(used.first) || used.second.size() < 2; });
  return slices;
}

}  // namespace

Unstacked unstack(const Problem& problem) {
  const planning::Program program(problem, true);
  const int count = ir::parameter_count(problem.op);
  Unstacked result{problem};
  for (int id = 0; id < count; ++id) result.origins.push_back({id});
  std::vector<ir::Tensor> added;
  std::map<int, std::map<int64_t, int>> numbers;
  for (const auto& [id, slices] : used_slices(program)) {
    for (int64_t slice : slices) {
      numbers[id][slice] = static_cast<int>(result.origins.size());
      result.origins.push_back({id, slice});
      std::vector<Expr>& shape = added.emplace_back(problem.op.tensors[id]).shape;
      shape.erase(shape.begin());
    }
  }
  if (added.empty()) return result;

  ir::Operator& op = result.problem.op;
  op.tensors.insert(op.tensors.begin() + count, added.begin(), added.end());
  const auto redirect = [&](int& id, std::vector<Expr>& at) {
    if (id >= count) {
      id += static_cast<int>(added.size());
    } else if (numbers.contains(id)) {
      id = numbers[id].at(program.with_fixed_sizes(at[0])->integer);
      at.erase(at.begin());
    }
  };
  for (ir::Statement& statement : op.statements) {
    transform(statement, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        if (expr->op != ir::Op::Read) return expr;
        ir::Node node = *expr;
        redirect(node.id, node.operands);
        return ir::make(std::move(node));
      });
    });
    redirect(statement.target, statement.indices);
  }
  return result;
}

}  // namespace tilewright::model
