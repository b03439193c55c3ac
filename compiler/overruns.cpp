#include "compiler/overruns.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"

namespace tilewright {
namespace {

using ir::Expr;
using ir::Op;

std::set<int> sizes_in(const Expr& root) {
  std::set<int> sizes;
  ir::for_each_node(root, [&](const Expr& expr) {
    if (expr->op == Op::Size) sizes.insert(expr->id);
  });
  return sizes;
}

// The highest or lowest value of a size expression, taking it to be monotonic in each size.
int64_t extreme_of(const Expr& expr, const std::vector<SizeRange>& sizes, bool highest) {
  SizePoint point;
  for (const SizeRange& range : sizes) point.push_back(range.max);
  const auto value = [&] { return ir::try_evaluate_size(expr, point).value_or(INT64_MAX); };
  for (int size : sizes_in(expr)) {
    const int64_t at_max = value();
    point[size] = sizes[size].min;
    if ((at_max > value()) == highest) point[size] = sizes[size].max;
  }
  return value();
}

// The extent of each index of a statement that runs over sizes alone and is compared with none: a comparison, as in
// `where(i < n, w[i], 0)`, shows that the author knows where the axis ends.
std::map<int, Expr> unguarded_indices(const ir::Statement& statement) {
  std::map<int, Expr> extents;
  std::set<int> guarded;
  for (const ir::Loop& loop : statement.loops) extents[loop.index] = loop.extent;
  for_each_node(statement, [&](const Expr& expr) {
    if (ir::is_reduction(expr->op)) extents[expr->id] = expr->extent();
    if (expr->op != Op::Less && expr->op != Op::LessEqual) return;
    for (const Expr& side : expr->operands) {
      if (ir::any_node(side, [](const Expr& part) { return part->op == Op::Read; })) continue;
      guarded.insert(side->free_indices.begin(), side->free_indices.end());
    }
  });
  std::erase_if(extents,
                [&](const auto& index) { return guarded.contains(index.first) || !ir::is_size_expr(index.second); });
  return extents;
}

// A range that is written in the axis's own sizes, such as `n + 2` over `n`, pads on purpose.
bool is_related(const Expr& a, const Expr& b) {
  const std::set<int> sizes = sizes_in(a);
  return std::ranges::any_of(sizes_in(b), [&](int size) { return sizes.contains(size); });
}

std::string with_value(const ir::Operator& op, const Expr& expr, int64_t value) {
  return expr->op == Op::Integer ? std::to_string(value) : fmt::format("{} = {}", ir::to_string(op, expr), value);
}

}  // namespace

std::vector<std::string> find_overruns(const ir::Operator& op, const std::vector<SizeRange>& sizes) {
  std::vector<std::string> warnings;
  std::set<int> reported;
  for (const ir::Statement& statement : op.statements) {
    const std::map<int, Expr> extents = unguarded_indices(statement);
    const auto check = [&](int tensor, const std::vector<Expr>& indices, const char* outcome) {
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        if (indices[axis]->op != Op::Index || !extents.contains(indices[axis]->id)) continue;
        const Expr& extent = extents.at(indices[axis]->id);
        const Expr& length = op.tensors[tensor].shape[axis];
        if (is_related(extent, length)) continue;
        const int64_t reach = extreme_of(extent, sizes, true);
        const int64_t end = extreme_of(length, sizes, false);
        if (reach <= end || !reported.insert(tensor).second) continue;
        const std::string& index = op.index_names[indices[axis]->id];
        warnings.push_back(
            fmt::format("{0}, line {1}: the index {2} runs over {3}, but axis {4} of `{5}` has {6} elements, so {7}; "
                        "give both one size, or say that it is meant with `{2} < {8}` in a `where`",
                        op.name, statement.value->line, index, with_value(op, extent, reach), axis,
                        op.tensors[tensor].name, with_value(op, length, end), outcome, ir::to_string(op, length)));
      }
    };
    check(statement.target, statement.indices, "writes beyond them are dropped");
    for_each_node(statement, [&](const Expr& expr) {
      if (expr->op == Op::Read) check(expr->id, expr->operands, "reads beyond them give 0");
    });
  }
  return warnings;
}

}  // namespace tilewright
