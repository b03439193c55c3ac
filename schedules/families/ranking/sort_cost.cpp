#include "schedules/families/ranking/sort_cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/planning/bounds.h"
#include "schedules/common/machine.h"
#include "schedules/families/ranking/merge_sort.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// In cycles.
constexpr double kInstructionLatency = 2.5;
constexpr double kBarrier = 60;
constexpr double kCacheLatency = 500;
constexpr double kSearchLatency = 15;  // For each instruction of a search in the workspace.

constexpr double kWarpInstructionsInCycle = 2.5;
constexpr double kGuardedInstructions = 1.8;  // For each node, where accesses need guards and long addresses.
constexpr double kEntryBytes = 16;            // Read and written.

constexpr double kMostThreads = 2048;
constexpr double kMostBlocks = 32;
constexpr double kSharedLength = 64;  // From here on, a warp shares a reduction.

// What does not change along a reduction's index is computed once.
double instructions_in(Bounds& bounds, const std::vector<Expr>& roots, int along = -1) {
  double count = 0;
  ir::ExprSet seen;
  for (const Expr& root : roots) {
    replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (expr->operands.empty() || (along >= 0 && !ir::uses_index(expr, along)) || !seen.insert(expr).second)
        return expr;
      ++count;
      if (!ir::is_reduction(expr->op)) return nullptr;
      const auto length = static_cast<double>(bounds.most(expr->extent()));
      bounds.bind({expr->id, expr->extent()});
      count += (length < kSharedLength ? length : length / 32 + 4) * instructions_in(bounds, {expr->term()}, expr->id);
      return expr;
    });
  }
  return count;
}

}  // namespace

bool sorts(const Program& program, const Nest& nest) {
  const auto is_list = [&](int id) { return program.tensor(id).name == kListName; };
  const int own = static_cast<int>(program.source().tensors.size());
  return std::ranges::any_of(accesses_of(program, nest),
                             [&](const Expr& at) { return at->id >= own && is_list(at->id); });
}

double shared_bytes_of(const Program& program, const Nest& nest) {
  std::set<int> tensors;
  double bytes = 0;
  for (const Phase& phase : nest.phases) {
    for (const Store& store : phase.stores) {
      const ir::Tensor& tensor = program.tensor(store.tensor);
      if (program.is_shared(store.tensor) && tensors.insert(store.tensor).second)
        bytes += Bounds(program).most(tensor.shape) * unit_bytes(tensor.type);
    }
  }
  return bytes;
}

SortCost::SortCost(const Program& program, const Nest& nest, const SizePoint& point)
    : target_(program.target), shared_bytes_(shared_bytes_of(program, nest)) {
  Bounds bounds(program, point);
  rows_ = bounds.most(extents_of(nest.rows));
  for (const Phase& phase : nest.phases) {
    bounds.bind(joined(nest.rows, phase.spread));
    const std::vector<Expr> roots = expressions_of(phase);
    const auto is_load = [&](const Expr& expr) { return expr->op == ir::Op::Read && !program.is_shared(expr->id); };
    phases_.push_back(
        {bounds.most(extents_of(phase.spread)), instructions_in(bounds, roots) + 4, ir::any_node(roots, is_load)});
  }
}

double SortCost::microseconds(int threads) const {
  const Machine machine(target_);
  if (shared_bytes_ == 0) {
    const double instructions = kGuardedInstructions * phases_[0].instructions;
    const double issue = rows_ * instructions / machine.processors / machine.cycles_per_microsecond;
    if (target_.is_host()) return machine.launch + issue;
    return machine.launch +
           soft_maximum({issue / 32 / kWarpInstructionsInCycle, rows_ * kEntryBytes / machine.bytes_per_microsecond,
                         instructions * kSearchLatency / machine.cycles_per_microsecond});
  }
  const double per_processor = std::max(std::ceil(rows_ / machine.processors), 1.0);
  const double resident = std::min(
      {per_processor, kMostBlocks, kMostThreads / threads, std::floor(machine.shared_bytes / (shared_bytes_ + 1))});
  double cycles = 0;
  for (const auto& [elements, instructions, waits] : phases_) {
    const double rounds = std::ceil(elements / threads);
    const double latency = kBarrier + rounds * (instructions * kInstructionLatency + (waits ? kCacheLatency : 0));
    cycles += soft_maximum({latency, resident * rounds * threads / 32 * instructions / kWarpInstructionsInCycle});
  }
  return machine.launch +
         soft_maximum({per_processor / std::max(resident, 1.0) * cycles / machine.cycles_per_microsecond,
                       rows_ / machine.blocks_per_microsecond});
}

}  // namespace tilewright::schedules
