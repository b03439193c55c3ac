#include "schedules/tiling/tiling.h"

#include <algorithm>
#include <map>

#include "compiler/planning/algebra.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kAnyLoop = 1 << 30;

}  // namespace

std::set<int> bounding_indices(const Nest& nest) {
  std::set<int> indices;
  const auto add = [&](const Expr& extent) {
    indices.insert(extent->free_indices.begin(), extent->free_indices.end());
  };
  ir::for_each_node(expressions_of(nest), [&](const Expr& expr) {
    if (ir::is_reduction(expr->op)) add(expr->extent());
  });
  for (const Phase& phase : nest.phases) std::ranges::for_each(extents_of(joined(phase.spread, phase.serial)), add);
  return indices;
}

bool has_serial_loops(const Nest& nest) {
  return std::ranges::any_of(nest.phases, [](const Phase& phase) { return !phase.serial.empty(); });
}

bool has_shared_tensors(const Program& program, const Nest& nest) {
  return program.has_shared_tensors() && std::ranges::any_of(accesses_of(program, nest), [&](const Expr& access) {
           return program.is_shared(access->id);
         });
}

std::vector<ir::Loop> shareable_loops(const Program& program, const Nest& nest) {
  std::vector<ir::Loop> loops;
  for (const Expr& reduction : row_reductions(program, nest)) loops.push_back({reduction->id, reduction->extent()});
  for (const Phase& phase : nest.phases) {
    if (!phase.spread.empty()) loops.push_back(phase.spread.back());
  }
  return loops;
}

bool is_contiguous(const Program& program, const Expr& access, int index) {
  if (access->operands.empty() || !program.is_dense(access->id)) return false;
  Expr position = access->operands.back();
  Expr run;  // Where the index goes on in another run after each whole one, as `x[t / 64, i, t % 64]` does.
  if (position->op == ir::Op::Mod && constant_of(position->operands[1]) &&
      same_value(position->operands[1], program.tensor(access->id).shape.back())) {
    run = position->operands[0] / position->operands[1];
    position = Expr(position->operands[0]);
  }
  const auto moves = [&](const Expr& outer) {
    if (!run) return ir::uses_index(outer, index);
    const auto held = [&](const Expr& expr) { return ir::equal(expr, run) ? ir::integer(0) : nullptr; };
    return ir::uses_index(replace_outermost(outer, held), index);
  };
  return slope(position, index) == 1 && std::none_of(access->operands.begin(), access->operands.end() - 1, moves);
}

Expr without_index(const Expr& read, int index) { return ir::substitute(read, {{index, ir::index(kAnyLoop)}}); }

ir::ExprSet cached_reads(const Program& program, const Nest& nest, int cache) {
  if (cache == 0) return {};
  std::map<int, int> walks;  // By index, the shareable loops that have it.
  for (const ir::Loop& loop : shareable_loops(program, nest)) ++walks[loop.index];
  const auto is_shared = [&](const Expr& expr) { return expr->op == ir::Op::Read && program.is_shared(expr->id); };
  ir::ExprMap<int> uses;
  for (const Expr& read : nodes_of(nest, [](const Expr& expr) { return expr->op == ir::Op::Read; })) {
    std::vector<int> inner = read->free_indices;
    std::erase_if(inner, [&](int index) { return is_loop_of(nest.rows, index); });
    if (inner.size() != 1 || !walks.contains(inner[0]) || has_reduction(read) || ir::any_node(read, is_shared))
      continue;
    uses[without_index(read, inner[0])] += walks[inner[0]];
  }
  ir::ExprSet cached;
  for (const auto& [read, count] : uses) {
    if (cache == 2 || count > 1) cached.insert(read);
  }
  return cached;
}

}  // namespace tilewright::schedules
