#include "schedules/tiling/tiling.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/layout.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kAnyLoop = 1 << 30;

// An access to a tensor of several rows is aligned only where the length of a row is a multiple of the vector.
bool align_rows(const Program& program, const Expr& access, int vector, std::vector<int64_t>& multiples) {
  if (program.target.is_host() || access->operands.size() == 1) return true;
  const Expr length = padded_shape(program, access->id).back();
  // A temporary is no reason to turn sizes away.
  if (program.storage[access->id].place != Place::Parameter) return known_multiple(length, multiples) % vector == 0;
  return assume_multiple(program, length, vector, multiples);
}

}  // namespace

bool bounds_a_loop(const Nest& nest, int index) {
  const auto is_bounded = [&](const Expr& expr) {
    return ir::is_reduction(expr->op) && ir::uses_index(expr->extent(), index);
  };
  return !nodes_of(nest, is_bounded).empty() || std::ranges::any_of(nest.phases, [&](const Phase& phase) {
    return std::ranges::any_of(joined(phase.spread, phase.serial),
                               [&](const ir::Loop& loop) { return ir::uses_index(loop.extent, index); });
  });
}

bool has_serial_loops(const Nest& nest) {
  return std::ranges::any_of(nest.phases, [](const Phase& phase) { return !phase.serial.empty(); });
}

bool has_shared_tensors(const Program& program, const Nest& nest) {
  return std::ranges::any_of(accesses_of(program, nest),
                             [&](const Expr& access) { return program.storage[access->id].place == Place::Shared; });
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
  const auto& indices = access->operands;
  return !indices.empty() && program.is_dense(access->id) && slope(indices.back(), index) == 1 &&
         std::none_of(indices.begin(), indices.end() - 1,
                      [&](const Expr& outer) { return ir::uses_index(outer, index); });
}

int widest_vector(const Program& program, const Nest& nest, const ir::Loop& loop) {
  if (bounds_a_loop(nest, loop.index)) return 1;
  int widest = 1;
  for (const Expr& access : accesses_of(program, nest)) {
    if (!is_contiguous(program, access, loop.index)) continue;
    int vector = program.target.is_host() ? 32 : 16 / unit_bytes(program.tensor(access->id).type);
    for (std::vector<int64_t> multiples(program.sizes.size(), 1); !align_rows(program, access, vector, multiples);)
      vector /= 2;
    widest = std::max(widest, vector);
  }
  return widest;
}

std::vector<int64_t> size_multiples_for(const Program& program, const Nest& nest, const Tiling& tiling) {
  std::vector<int64_t> multiples(program.sizes.size(), 1);
  if (tiling.vector == 1) return multiples;
  for (const ir::Loop& loop : tiling.along ? shareable_loops(program, nest) : std::vector{nest.rows.back()}) {
    const int vector = std::min(tiling.vector, widest_vector(program, nest, loop));
    for (const Expr& access : accesses_of(program, nest)) {
      if (is_contiguous(program, access, loop.index)) align_rows(program, access, vector, multiples);
    }
  }
  return multiples;
}

Expr without_index(const Expr& read, int index) { return ir::substitute(read, {{index, ir::index(kAnyLoop)}}); }

std::vector<Expr> cached_reads(const Program& program, const Nest& nest, int cache) {
  std::vector<Expr> seen;
  std::vector<Expr> cached;
  if (cache == 0) return cached;
  for (const ir::Loop& loop : shareable_loops(program, nest)) {
    const auto is_cacheable = [&](const Expr& expr) {
      return expr->op == ir::Op::Read && ir::uses_index(expr, loop.index) && !has_reduction(expr) &&
             !ir::any_node(expr,
                           [&](const Expr& node) {
                             return node->op == ir::Op::Read && program.storage[node->id].place == Place::Shared;
                           }) &&
             std::ranges::all_of(expr->free_indices,
                                 [&](int i) { return i == loop.index || is_loop_of(nest.rows, i); });
    };
    for (const Expr& read : nodes_of(nest, is_cacheable)) {
      const Expr key = without_index(read, loop.index);
      const size_t before = seen.size();
      add_distinct(seen, key);
      if (cache == 2 || seen.size() == before) add_distinct(cached, key);
    }
  }
  return cached;
}

}  // namespace tilewright::schedules
