#include "schedules/stencil/plain_windows.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/quotients.h"
#include "schedules/stencil/stencil.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// A loop whose index the term takes as `r / 56` and `r % 56` becomes two.
bool part_one_loop(Program& program, GuardedSum& sum) {
  for (auto loop = sum.loops.begin(); loop != sum.loops.end(); ++loop) {
    int64_t run = 0;
    ir::for_each_node(sum.term, [&](const Expr& expr) {
      if (expr->op == Op::Mod && is_index(expr->operands[0], loop->index)) run = divisor_of(expr);
    });
    const int64_t length = constant_of(loop->extent).value_or(0);
    if (run < kLongReduction || length <= run || length % run != 0) continue;
    const std::vector<ir::Loop> parts = program.loops_over({ir::integer(length / run), ir::integer(run)});
    const int whole = loop->index;
    sum.loops.insert(loop, parts.begin(), parts.end());
    sum.replace(whole, flatten(indices_of(parts), extents_of(parts)));
    return true;
  }
  return false;
}

// Whether some result takes each turn of the sum, so that no weight is left out of all results.
bool spares_no_turn(const Program& program, const Nest& nest, const GuardedSum& sum, const Expr& guard) {
  const std::vector<ir::Loop> used = loops_used(guard, sum.loops);
  if (!orders_integers(guard) || has_read(guard) || used.size() != 1) return false;
  SizePoint smallest;
  for (const SizeRange& range : program.sizes) smallest.push_back(range.min);
  Bounds bounds(program, smallest);
  bounds.bind(nest.rows);
  return std::ranges::all_of(std::array{ir::integer(0), used[0].extent - 1}, [&](const Expr& turn) {
    return bounds.of(ir::substitute(slack_of(guard), {{used[0].index, turn}})).max >= 0;
  });
}

// Neighbouring results share a guarded factor, and none at all is needed where that is read out of range.
Expr guarded_term(const Program& program, const Nest& nest, const GuardedSum& sum) {
  const bool is_product = sum.term->op == Op::Mul;
  std::vector<Expr> factors = is_product ? sum.term->operands : std::vector{sum.term};
  std::vector<Masks> own(factors.size());
  Masks rest;
  for (const Expr& guard : sum.guards) {
    const auto follows = [&](const Expr& factor) {
      return std::ranges::includes(factor->free_indices, guard->free_indices);
    };
    const size_t side = std::ranges::find_if(factors, follows) - factors.begin();
    if (std::ranges::count_if(factors, follows) != 1 || (is_product && !spares_no_turn(program, nest, sum, guard))) {
      rest.push_back(guard);
    } else if (!is_read(factors[side]) || !GuardedSum{.term = factors[side]}.is_implied(program, guard)) {
      own[side].push_back(guard);
    }
  }
  for (size_t side = 0; side < factors.size(); ++side) factors[side] = guarded(own[side], factors[side]);
  return guarded(rest, is_product ? ir::with_operands(sum.term, factors) : factors[0]);
}

Expr plain_sum(Program& program, const Nest& nest, const Expr& written) {
  GuardedSum sum = GuardedSum::of(written);
  if (has_reduction(sum.term)) return written;
  while (part_one_loop(program, sum)) {
    Bounds bounds(program);
    bounds.bind(nest.rows);
    sum.simplify(bounds);
  }
  return GuardedSum{.loops = sum.loops, .term = guarded_term(program, nest, sum)}.expr();
}

// False where one has a loop of more than one turn.
bool join_phases(Nest& nest) {
  Phase all;
  for (Phase phase : nest.phases) {
    if (!phase.serial.empty()) return false;
    std::map<int, Expr> first_turn;
    for (const ir::Loop& loop : phase.spread) {
      if (!is_number(loop.extent, 1)) return false;
      first_turn[loop.index] = ir::integer(0);
    }
    transform(phase, [&](const Expr& root) { return ir::substitute(root, first_turn); });
    all.stores = joined(all.stores, phase.stores);
  }
  nest.phases = {all};
  return true;
}

}  // namespace

std::optional<Nest> with_plain_windows(Program& program, Nest nest) {
  if (nest.rows.empty() || !std::ranges::all_of(extents_of(nest.rows), ir::is_size_expr) || !join_phases(nest))
    return {};
  ir::ExprMap<Expr> plain;
  for (const Expr& written : outer_reductions(nest)) {
    if (ir::is_ranked(written->op)) return {};
    const Expr& reduction = plain[written] = written->op == Op::Sum ? plain_sum(program, nest, written) : written;
    const NestedReduction window(reduction);
    if (has_reduction(window.term) || !std::ranges::all_of(extents_of(window.loops), ir::is_size_expr)) return {};
  }
  transform(nest, [&](const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) { return plain.contains(expr) ? plain.at(expr) : nullptr; });
  });
  return nest;
}

}  // namespace tilewright::schedules
