#include "compiler/reference/gathered_sum.h"

#include <algorithm>

#include "compiler/ir/signature.h"

namespace tilewright::reference {
namespace {

using ir::Expr;
using ir::Op;

constexpr double kMostTurnsSearched = 1024;

}  // namespace

std::optional<ir::Statement> as_gathered_sum(const ir::Operator& op, const ir::Statement& loop,
                                             std::span<const int64_t> sizes) {
  const ir::Tensor& target = op.tensors[loop.target];
  if (loop.kind != ir::Statement::Kind::Accumulate || !is_float(target.type) || ir::reads_tensor(loop, loop.target) ||
      !std::ranges::all_of(ir::extents_of(loop.loops), ir::is_size_expr) ||
      ir::any_node(loop.indices, [](const Expr& expr) { return expr->op == Op::Read; })) {
    return std::nullopt;
  }
  ir::Statement definition{.target = loop.target};
  std::vector<ir::Loop> summed = loop.loops;
  Expr reaches;  // Whether a turn writes the element.
  for (size_t axis = 0; axis < loop.indices.size(); ++axis) {
    const auto own = std::ranges::find_if(summed, [&](const ir::Loop& candidate) {
      return is_index(loop.indices[axis], candidate.index) && ir::equal(candidate.extent, target.shape[axis]);
    });
    const int index = own != summed.end() ? own->index : static_cast<int>(op.index_names.size() + axis);
    definition.loops.push_back({index, target.shape[axis]});
    if (own != summed.end()) {
      summed.erase(own);
      continue;
    }
    const Expr matches = ir::binary(Op::Equal, loop.indices[axis], ir::index(index));
    reaches = reaches ? ir::binary(Op::And, reaches, matches) : matches;
  }

  const std::vector<ir::Loop> searched = reaches ? ir::loops_used(reaches, summed) : std::vector<ir::Loop>();
  std::erase_if(summed, [&](const ir::Loop& other) { return reaches && ir::uses_index(reaches, other.index); });
  double turns = 1;
  for (const ir::Loop& other : searched) turns *= static_cast<double>(ir::evaluate_size(op, other.extent, sizes));
  if (summed.empty() || turns > kMostTurnsSearched) return std::nullopt;

  const auto sum_over = [](const std::vector<ir::Loop>& loops, Expr term) {
    for (auto inner = loops.rbegin(); inner != loops.rend(); ++inner)
      term = ir::reduce(Op::Sum, inner->index, inner->extent, term);
    return term;
  };
  Expr sum = sum_over(summed, loop.value);
  if (reaches) sum = sum_over(searched, ir::where(reaches, sum, ir::number(0, sum->type)));
  definition.indices = ir::indices_of(definition.loops);
  definition.value = ir::binary(Op::Add, ir::read(loop.target, target.type, definition.indices), sum);
  return definition;
}

}  // namespace tilewright::reference
