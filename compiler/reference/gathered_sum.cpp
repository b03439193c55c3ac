#include "compiler/reference/gathered_sum.h"

#include <algorithm>
#include <map>

#include "compiler/ir/signature.h"

namespace tilewright::reference {
namespace {

using ir::Expr;
using ir::Op;

constexpr double kMostTurnsSearched = 1024;

bool reads_a_tensor(const Expr& root) {
  return ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Read; });
}

// The index and the offset of a position such as `j` or `f + j`.
std::optional<std::pair<int, Expr>> as_shifted(const Expr& position) {
  if (position->op == Op::Index) return std::pair(position->id, ir::integer(0));
  for (int side = 0; side < 2 && position->op == Op::Add; ++side) {
    if (position->operands[side]->op == Op::Index && ir::is_size_expr(position->operands[1 - side]))
      return std::pair(position->operands[side]->id, position->operands[1 - side]);
  }
  return std::nullopt;
}

// `t[key[i], j, r] += e` is a product over each group, whose terms are computed only for the element's own.
std::optional<ir::Statement> as_sum_over_group(const ir::Operator& op, const ir::Statement& loop) {
  const ir::Tensor& target = op.tensors[loop.target];
  const auto is_narrow = [](const ir::Tensor& tensor) { return is_half(tensor.type); };
  const bool rounds =
      ir::any_node(loop.value, [](const Expr& expr) { return expr->op == Op::Cast && is_half(expr->cast_type); });
  Expr is_member = ir::boolean(true);
  Expr term = loop.value;
  for (; term->op == Op::Where && term->operands[2]->op == Op::Real && term->operands[2]->real == 0;
       term = Expr(term->operands[1]))
    is_member = ir::binary(Op::And, is_member, term->operands[0]);
  if (loop.indices.size() < 3 || std::ranges::count_if(loop.indices, reads_a_tensor) != 1 ||
      (term->op != Op::Mul && term->op != Op::Sum && term->op != Op::Div) ||
      !(rounds || std::ranges::any_of(op.tensors, is_narrow))) {
    return std::nullopt;
  }
  ir::Statement definition{.target = loop.target};
  std::vector<ir::Loop> items = loop.loops;
  std::map<int, Expr> turn;
  Expr has_key;
  Expr is_reached = ir::boolean(true);
  for (size_t axis = 0; axis < loop.indices.size(); ++axis) {
    const Expr own = ir::index(static_cast<int>(op.index_names.size() + axis));
    definition.loops.push_back({own->id, target.shape[axis]});
    if (reads_a_tensor(loop.indices[axis])) {
      has_key = ir::binary(Op::Equal, loop.indices[axis], own);
      continue;
    }
    const auto shifted = as_shifted(loop.indices[axis]);
    const auto along = shifted ? std::ranges::find(items, shifted->first, &ir::Loop::index) : items.end();
    if (along == items.end()) return std::nullopt;
    const Expr& index = turn[along->index] =
        loop.indices[axis]->op == Op::Index ? own : ir::binary(Op::Sub, own, shifted->second);
    is_reached = ir::binary(Op::And, ir::binary(Op::And, is_reached, ir::binary(Op::LessEqual, ir::integer(0), index)),
                            ir::binary(Op::Less, index, along->extent));
    items.erase(along);
  }
  // One sum over all items has a tighter bound than a nest of short ones.
  const int item = static_cast<int>(op.index_names.size() + loop.indices.size());
  Expr count = ir::integer(1);
  for (auto inner = items.rbegin(); inner != items.rend(); ++inner) {
    turn[inner->index] = ir::binary(Op::Mod, ir::binary(Op::Div, ir::index(item), count), inner->extent);
    count = ir::binary(Op::Mul, count, ir::binary(Op::Max, inner->extent, ir::integer(0)));
  }
  const Expr zero = ir::number(0, loop.value->type);
  term = ir::where(ir::binary(Op::And, has_key, is_member), term, zero);
  const Expr sum = ir::reduce(Op::Sum, item, count, ir::substitute(term, turn));
  definition.indices = ir::indices_of(definition.loops);
  definition.value =
      ir::binary(Op::Add, ir::read(loop.target, target.type, definition.indices), ir::where(is_reached, sum, zero));
  return definition;
}

}  // namespace

std::optional<ir::Statement> as_gathered_sum(const ir::Operator& op, const ir::Statement& loop,
                                             std::span<const int64_t> sizes) {
  const ir::Tensor& target = op.tensors[loop.target];
  if (loop.kind != ir::Statement::Kind::Accumulate || !is_float(target.type) || ir::reads_tensor(loop, loop.target) ||
      !std::ranges::all_of(ir::extents_of(loop.loops), ir::is_size_expr)) {
    return std::nullopt;
  }
  if (std::ranges::any_of(loop.indices, reads_a_tensor)) return as_sum_over_group(op, loop);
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
