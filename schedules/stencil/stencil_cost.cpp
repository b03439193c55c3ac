#include "schedules/stencil/stencil_cost.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/planning/algebra.h"
#include "schedules/common/instructions.h"
#include "schedules/common/machine.h"
#include "schedules/stencil/footprint.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr double kRegistersOfProcessor = 65536;
// With its predicate, and the zeros for where that fails.
constexpr double kInstructionsOfLoad = 3;
// Likewise with an address and guards of its own.
constexpr double kInstructionsOfGather = 8;
constexpr double kInstructionsOfRow = 8;
constexpr double kInstructionsInCycle = 3.2;
// The assembler starts about this share of a round's loads before it uses the first.
constexpr double kShareHeld = 0.75;

class EffortCounter {
 public:
  EffortCounter(const Program& program, const TiledStencil& work, const SizePoint& point, StencilEffort& effort)
      : program_(program), work_(work), bounds_(program, point), effort_(effort) {}

  void count() {
    const double results = work_.results_in_box();
    add(1, kInstructionsOfRow * static_cast<double>(work_.nest.rows.size() + 2));
    double held = 0;
    for (const Expr& reduction : outer_reductions(work_.nest)) {
      effort_.registers += results * (ir::is_arg_reduction(reduction->op) || bits_of(reduction->type) > 32 ? 2 : 1);
      held = std::max(held, add_window(reduction));
    }
    const std::vector<Expr> roots = expressions_of(work_.nest);
    for (const Expr& read : direct_reads(roots)) held += add_read(work_.nest.rows, read, 1).registers;
    effort_.registers += 24 + kShareHeld * held;
    ir::ExprSet counted;
    for (const Expr& root : roots) {
      replace_outermost(root, [&](const Expr& expr) -> Expr {
        if (ir::is_reduction(expr->op) || is_read(expr)) return expr;
        if (counted.insert(expr).second) add(1, copies_of(expr) * instructions_of(expr));
        return nullptr;
      });
    }
    const double width = store_width(program_, work_);
    for (const Store& store : work_.nest.phases[0].stores) {
      add(1, results / width * kInstructionsOfLoad + results / 2);
      effort_.lines += 2 * results / width * lines_of_warp(program_.read(store.tensor, store.indices), width);
    }
  }

 private:
  struct Held {
    double elements;
    double registers;
  };

  void add(double rounds, double instructions) {
    effort_.instructions += rounds * instructions;
    effort_.code += instructions;
  }

  double copies_of(const Expr& expr) const {
    double copies = 1;
    for (int index : expr->free_indices) copies *= work_.span(index);
    return copies;
  }

  // Gives the registers that its loads take.
  double add_window(const Expr& reduction) {
    const NestedReduction window(reduction);
    double rounds = 1;
    double steps = 1;
    for (const ir::Loop& loop : window.loops) {
      rounds *= static_cast<double>(bounds_.most(work_.count(loop)));
      steps *= work_.span(loop.index);
    }
    effort_.rounds += rounds - 1;
    effort_.terms = std::max(effort_.terms, rounds * steps);
    double registers = 0;
    ir::ExprMap<double> elements;
    for (const Expr& read : direct_reads({window.term})) {
      const Held held = add_read(joined(work_.nest.rows, window.loops), read, rounds);
      registers += held.registers;
      elements[read] = held.elements;
    }
    const double terms = steps * work_.results_in_box();
    // Minima and maxima run at half the rate of sums.
    add(rounds, 8 + terms * (ir::is_arg_reduction(reduction->op) ? 6 : reduction->op == Op::Sum ? 1 : 1.6));
    ir::for_each_node(window.term, [&](const Expr& expr) {
      const bool is_fused = expr == window.term && expr->op == Op::Mul && reduction->op == Op::Sum;
      if (is_fused || is_read(expr) || expr->operands.empty() || !has_read(expr)) return;
      // What follows from the elements at one place is shared as those are.
      const std::vector<Expr> reads = outermost(expr, is_read);
      const bool is_shared = std::ranges::all_of(reads, [&](const Expr& read) {
        return read->free_indices == expr->free_indices && elements.at(read) == elements.at(reads[0]);
      });
      add(rounds, instructions_of(expr) * (is_shared ? elements.at(reads[0]) : copies_of(expr)));
    });
    return registers;
  }

  Held add_read(const std::vector<ir::Loop>& loops, const Expr& read, double rounds) {
    const ElementType type = program_.tensor(read->id).type;
    const double conversions = bits_of(type) < 32 ? 1 : 0;
    const auto footprint = footprint_of(program_, work_, loops, read);
    if (!footprint) {
      const double copies = copies_of(read);
      add(rounds, copies * (kInstructionsOfGather + conversions));
      effort_.lines += rounds * copies * lines_of_warp(read, 1);
      return {copies, std::min(copies, 32.0)};
    }
    // A dilated window leaves most of its box unused.
    const double lines = footprint->lines();
    const double used = std::min(copies_of(read) / (lines * footprint->axes.back().length()), 1.0);
    Held held{used * lines * footprint->axes.back().length(), 0};
    for (const Footprint::Run& run : footprint->runs()) {
      const double loads = lines * run.count * std::min(used * run.width, 1.0);
      add(rounds, loads * kInstructionsOfLoad);
      effort_.lines += rounds * loads * lines_of_warp(read, run.width);
      held.registers += loads * std::max(run.width * unit_bytes(type) / 4.0, 1.0);
    }
    add(rounds, held.elements * conversions);
    // Converted elements stay until the last result that uses them.
    held.registers += conversions * held.elements / std::sqrt(lines + 1);
    return held;
  }

  // From one value of a row to the next, in elements.
  double distance_along(const Expr& access, int index) {
    const std::vector<Expr>& shape = program_.tensor(access->id).shape;
    double distance = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Expr& position = access->operands[axis];
      distance *= static_cast<double>(bounds_.most(shape[axis]));
      if (uses_index(position, index)) distance += std::abs(static_cast<double>(slope(position, index).value_or(1)));
    }
    return distance;
  }

  // A warp's threads run along the last rows, and so touch several pieces of memory.
  double lines_of_warp(const Expr& access, double width) {
    const double bytes = unit_bytes(program_.tensor(access->id).type);
    double piece = width * bytes;
    double pieces = 1;
    double threads = kWarpThreads;
    for (auto row = work_.nest.rows.rbegin(); row != work_.nest.rows.rend() && threads > 1; ++row) {
      const double along = std::clamp<double>(static_cast<double>(bounds_.most(work_.count(*row))), 1, threads);
      const double stride = distance_along(access, row->index) * work_.span(row->index) * bytes;
      stride < piece + kCacheLine ? piece += (along - 1)* stride : pieces *= along;
      threads /= along;
    }
    return pieces * std::max(piece / kCacheLine + 0.5, 1.0);
  }

  const Program& program_;
  const TiledStencil& work_;
  Bounds bounds_;
  StencilEffort& effort_;
};

double bytes_touched(const Program& program, const Nest& nest, Bounds& bounds, double most_elements) {
  std::map<int, double> by_owner;
  for (const Expr& access : accesses_of(program, nest)) {
    const ir::Tensor& tensor = program.tensor(access->id);
    by_owner[program.owner(access->id)] = std::min(bounds.most(tensor.shape), most_elements) * unit_bytes(tensor.type);
  }
  double total = 0;
  for (const auto& [owner, bytes] : by_owner) total += bytes;
  return total;
}

}  // namespace

StencilEffort::StencilEffort(const Program& program, const TiledStencil& work, const SizePoint& point) {
  EffortCounter(program, work, point, *this).count();
  Bounds bounds(program, point);
  std::vector<Expr> counts;
  for (const ir::Loop& row : work.nest.rows) counts.push_back(work.count(row));
  boxes = bounds.most(counts);
  bytes = bytes_touched(program, work.nest, bounds, bounds.most(extents_of(work.nest.rows)) * std::max(terms, 1.0));
}

int resident_blocks(double registers, int threads) {
  // The assembler takes fewer than it may, where it can. It spills where it may not take enough.
  const double allowed = registers <= 90 ? 128 : registers <= 125 ? 168 : 255;
  return std::max(static_cast<int>(kRegistersOfProcessor / (allowed * threads)), 1);
}

double stencil_microseconds(const Target& target, const StencilEffort& each, int threads) {
  const Machine machine(target);
  const double blocks = std::ceil(each.boxes / threads);
  const double per_processor = std::ceil(blocks / machine.processors);
  const double warps = per_processor * threads / kWarpThreads;
  const double resident = std::max(std::floor(kRegistersOfProcessor / (std::max(each.registers, 32.0) * threads)), 1.0);
  const double one_block =
      each.rounds * machine.memory_latency + 2 * each.instructions / machine.cycles_per_microsecond;
  const double slowest =
      soft_maximum({warps * each.instructions / kInstructionsInCycle / machine.cycles_per_microsecond,
                    warps * each.lines / machine.cycles_per_microsecond, each.bytes / machine.bytes_per_microsecond,
                    std::max(per_processor / resident, 1.0) * one_block, blocks / machine.blocks_per_microsecond});
  // The first blocks only load, and the last only compute.
  return machine.launch + slowest + 0.5 * one_block;
}

}  // namespace tilewright::schedules
