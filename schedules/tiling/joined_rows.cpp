#include "schedules/tiling/joined_rows.h"

#include <algorithm>
#include <map>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// Rows of a multiple of this many bytes do well as they are, and joined ones are this many elements long at least.
constexpr int64_t kRoundRowBytes = 8;
constexpr double kShortestJoinedRow = 1024;
constexpr double kFewestJoinedResults = 1 << 14;
// Enough for a few warps, where reads need no aligned rows.
constexpr double kShortestGatheringRow = 256;

// Whether the access ends in these loops, over the whole of their axes.
bool ends_in(const Program& program, const Expr& access, const std::vector<ir::Loop>& loops) {
  const ir::Tensor& tensor = program.tensor(access->id);
  const auto count = std::ssize(loops);
  return std::ssize(tensor.shape) >= count && !is_packed(tensor.type) &&
         program.storage(access->id).row_multiple == 1 &&
         same_values({access->operands.end() - count, access->operands.end()}, indices_of(loops)) &&
         same_values({tensor.shape.end() - count, tensor.shape.end()}, extents_of(loops));
}

std::vector<ir::Loop> last_rows(const Nest& nest, size_t count) { return {nest.rows.end() - count, nest.rows.end()}; }

// The fewest last rows of such a length and such a multiple, or else all.
size_t rows_of_length(const Program& program, const Nest& nest, double length, int multiple) {
  size_t count = 1;
  for (; count < nest.rows.size(); ++count) {
    const std::vector<Expr> extents = extents_of(last_rows(nest, count));
    if (constant_of(product(extents)).value_or(1) % multiple == 0 && Bounds(program).most(extents) >= length) break;
  }
  return count;
}

bool can_join(const Program& program, const Nest& nest, const RowJoin& join) {
  const std::vector<ir::Loop> rows = last_rows(nest, join.count);
  const auto is_stored_in_order = [&](const Store& store) {
    return ends_in(program, program.read(store.tensor, store.indices), rows);
  };
  const auto suits = [&](const Expr& read) {
    if (ends_in(program, read, rows) || loops_used(read, rows).size() < rows.size()) return true;
    const auto moves = [&](const Expr& at) { return ir::uses_index(at, rows.back().index); };
    return join.gathers && std::ranges::none_of(read->operands, has_read) &&
           std::none_of(read->operands.begin(), read->operands.end() - 1, moves);
  };
  return join.count > 1 && (join.count < nest.rows.size() || !join.gathers) &&
         std::ranges::all_of(extents_of(rows), ir::is_length) &&
         Bounds(program).most(extents_of(rows)) <= plan::kMaxExtent &&
         std::ranges::all_of(nest.phases[0].stores, is_stored_in_order) &&
         std::ranges::all_of(nodes_of(nest, is_read), suits);
}

}  // namespace

std::optional<RowJoin> rows_to_join(const Program& program, const Nest& nest) {
  if (program.target.is_host() || !program.dense || !program.merges_parameter_axes || nest.rows.size() < 2 ||
      nest.phases.size() != 1 || !nest.phases[0].serial.empty() ||
      Bounds(program).most(extents_of(nest.rows)) < kFewestJoinedResults) {
    return {};
  }
  const ElementType type = program.tensor(nest.phases[0].stores[0].tensor).type;
  if (constant_of(nest.rows.back().extent).value_or(0) * unit_bytes(type) % kRoundRowBytes == 0) return {};
  for (const RowJoin& join : {RowJoin{rows_of_length(program, nest, kShortestJoinedRow, 16), false},
                              RowJoin{rows_of_length(program, nest, kShortestGatheringRow, 1), true}}) {
    if (can_join(program, nest, join)) return join;
  }
  return {};
}

Nest with_rows_joined(Program& program, Nest nest, const RowJoin& join) {
  const std::vector<ir::Loop> rows = last_rows(nest, join.count);
  const ir::Loop row = program.add_loop(product(extents_of(rows)));
  const ir::Rewriter through_view = [&](const Expr& expr) {
    if (!is_read(expr) || !ends_in(program, expr, rows)) return expr;
    const auto ending_with = [&](std::vector<Expr> list, const Expr& last) {
      list.resize(list.size() - rows.size());
      return joined(list, {last});
    };
    const ir::Tensor tensor = program.tensor(expr->id);
    return program.read(program.view(expr->id, tensor.type, ending_with(tensor.shape, row.extent)),
                        ending_with(expr->operands, ir::index(row.index)));
  };
  for (Store& store : nest.phases[0].stores) {
    const Expr place = through_view(program.read(store.tensor, store.indices));
    store.tensor = place->id;
    store.indices = place->operands;
  }
  const std::vector<Expr> parts = unflatten(ir::index(row.index), extents_of(rows));
  std::map<int, Expr> positions;
  for (size_t i = 0; i < rows.size(); ++i) positions[rows[i].index] = parts[i];
  transform(nest, [&](const Expr& root) { return ir::substitute(ir::rewrite(root, through_view), positions); });
  nest.rows.resize(nest.rows.size() - rows.size());
  nest.rows.push_back(row);
  return nest;
}

}  // namespace tilewright::schedules
