#include "schedules/tiling/odd_rows.h"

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

// Whether the access ends in these loops, over the whole of their axes.
bool ends_in(const Program& program, const Expr& access, const std::vector<ir::Loop>& loops) {
  const ir::Tensor& tensor = program.tensor(access->id);
  const auto count = std::ssize(loops);
  return std::ssize(tensor.shape) >= count && !is_packed(tensor.type) &&
         program.storage(access->id).row_multiple == 1 &&
         same_values({access->operands.end() - count, access->operands.end()}, indices_of(loops)) &&
         same_values({tensor.shape.end() - count, tensor.shape.end()}, extents_of(loops));
}

std::vector<ir::Loop> rows_to_join(const Program& program, const Nest& nest) {
  const ElementType type = program.tensor(nest.phases[0].stores[0].tensor).type;
  if (constant_of(nest.rows.back().extent).value_or(0) * unit_bytes(type) % kRoundRowBytes == 0) return {};
  Bounds bounds(program);
  std::vector<ir::Loop> rows;
  for (auto first = nest.rows.end(); first != nest.rows.begin();) {
    rows.assign(--first, nest.rows.end());
    const Expr length = product(extents_of(rows));
    if (constant_of(length).value_or(1) % 16 == 0 && bounds.most(extents_of(rows)) >= kShortestJoinedRow) break;
  }
  const bool fits =
      std::ranges::all_of(extents_of(rows), ir::is_length) && bounds.most(extents_of(rows)) <= plan::kMaxExtent;
  return fits && bounds.most(extents_of(nest.rows)) >= kFewestJoinedResults ? rows : std::vector<ir::Loop>();
}

}  // namespace

std::optional<Nest> with_odd_rows_joined(Program& program, Nest nest) {
  if (program.target.is_host() || !program.dense || !program.merges_parameter_axes || nest.rows.size() < 2 ||
      nest.phases.size() != 1 || !nest.phases[0].serial.empty()) {
    return {};
  }
  const std::vector<ir::Loop> rows = rows_to_join(program, nest);
  const auto is_scattered = [&](const Expr& access) {
    return !ends_in(program, access, rows) && loops_used(access, rows).size() == rows.size();
  };
  if (rows.size() < 2 || std::ranges::any_of(accesses_of(program, nest), is_scattered)) return {};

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
    if (place->id == store.tensor) return {};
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
