#include "compiler/planning/solve_guards.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/nest.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/quotients.h"
#include "compiler/planning/sequential_loop.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kLongestPeriod = 1 << 16;
// Of the terms that a gather may visit, for each turn of its scatter and each element of the target.
constexpr double kMostGatheredWork = 8;
// Of the elements that a gather defines, for each turn of its scatter.
constexpr double kMostGatheredElements = 16;
// A sum walks the axis of its quotient, in place of its own index, if that is at most this much longer.
constexpr double kLongestQuotientAxis = 1.25;

bool is_of_indices(const Expr& root) {
  return !ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Read || expr->op == Op::Scalar; });
}

// `value` is 0, or a multiple of a `period` that is not.
struct Equation {
  Expr value;
  int64_t period = 0;
};

std::optional<Equation> equation_of(const Expr& guard, Bounds& bounds) {
  if (guard->op != Op::Equal || !is_of_indices(guard)) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const Expr& remainder = guard->operands[side];
    const int64_t period = remainder->op == Op::Mod ? divisor_of(remainder) : 0;
    const Expr& wanted = guard->operands[1 - side];
    if (period > 0 && period <= kLongestPeriod && bounds.of(wanted).within({0, period - 1}))
      return Equation{remainder->operands[0] - wanted, period};
  }
  return Equation{guard->operands[0] - guard->operands[1]};
}

// Of coprime numbers.
int64_t inverse_modulo(int64_t value, int64_t period) {
  int64_t inverse = 1;
  while (plan::floor_mod(inverse * value, period) != 1) ++inverse;
  return inverse;
}

class GuardSolver {
 public:
  GuardSolver(Program& program, Bounds bounds, GuardedSum sum)
      : program_(program), bounds_(std::move(bounds)), sum_(std::move(sum)) {}

  // False where there was nothing to solve.
  bool solve() {
    if (sum_.guards.empty() || !std::ranges::all_of(extents_of(sum_.loops), ir::is_size_expr)) return false;
    sum_.simplify(bounds_);
    bool has_solved = std::ranges::any_of(
        sum_.guards, [&](const Expr& guard) { return equation_of(guard, bounds_).value_or(Equation()).period > 0; });
    // A step may leave an equation of its own.
    for (size_t steps = 4 * sum_.guards.size(); steps > 0 && (solve_one(false) || solve_one(true) || narrow());
         --steps) {
      sum_.simplify(bounds_);
      has_solved = true;
    }
    return has_solved;
  }

  const GuardedSum& sum() const { return sum_; }

 private:
  // The axes that a loop walks by itself. Solving for it would make windows of them.
  int64_t plain_uses(const ir::Loop& loop) const {
    int64_t uses = 0;
    for (const Expr& read : factor_reads(sum_.term))
      uses += std::ranges::count_if(read->operands, [&](const Expr& at) { return is_index(at, loop.index); });
    return uses;
  }

  // The loop whose solution spares the most terms, with its factor in the equation.
  std::optional<std::pair<ir::Loop, int64_t>> unknown_of(const Equation& equation) {
    std::optional<std::pair<ir::Loop, int64_t>> best;
    double most = 0;
    for (const ir::Loop& loop : sum_.loops) {
      const int64_t factor = slope(equation.value, loop.index).value_or(0);
      if (factor == 0 || factor < -kLongestPeriod || factor > kLongestPeriod) continue;
      const double spared =
          equation.period > 0 ? std::min(bounds_.most(loop.extent), equation.period / std::gcd(factor, equation.period))
                              : bounds_.most(loop.extent) * std::abs(factor);
      const bool wins_tie =
          best && spared == most && equation.period == 0 && plain_uses(loop) < plain_uses(best->first);
      if (spared <= std::max(most, 1.0) && !wins_tie) continue;
      most = spared;
      best = {loop, factor};
    }
    return best;
  }

  bool solve_one(bool is_periodic) {
    for (size_t i = 0; i < sum_.guards.size(); ++i) {
      const auto equation = equation_of(sum_.guards[i], bounds_);
      if (!equation || (equation->period > 0) != is_periodic ||
          !bounds_.of(equation->value).within({-(int64_t{1} << 40), int64_t{1} << 40})) {
        continue;
      }
      if (split_loop(equation->value)) return true;
      const auto unknown = unknown_of(*equation);
      if (!unknown) continue;
      const auto& [loop, factor] = *unknown;
      sum_.guards.erase(sum_.guards.begin() + i);
      if (!is_periodic) {
        eliminate(loop, factor, equation->value);
      } else if (!walk_quotient(loop, factor, *equation)) {
        skip_turns(loop, factor, *equation);
      }
      return true;
    }
    return false;
  }

  // Two guards that leave a loop few of its turns, as a narrow band does, become an equation with a new, short loop.
  bool narrow() {
    const auto is_limit = [](const Expr& guard) { return orders_integers(guard) && is_of_indices(guard); };
    for (auto second = sum_.guards.begin(); second != sum_.guards.end(); ++second) {
      for (auto first = sum_.guards.begin(); first != second && is_limit(*second); ++first) {
        if (!is_limit(*first)) continue;
        const Expr slack = slack_of(*first);
        const Linear width(slack + slack_of(*second) + 1);
        if (!width.parts.empty() || width.constant < 1 || !outruns(slack, width.constant)) continue;
        const ir::Loop within = sum_.loops.emplace_back(program_.add_loop(ir::integer(width.constant)));
        *first = equals(slack, ir::index(within.index));
        sum_.guards.erase(second);
        return true;
      }
    }
    return false;
  }

  // Whether a loop, or a quotient of one, takes `value` through `width` in a few of its turns.
  bool outruns(const Expr& value, int64_t width) {
    return std::ranges::any_of(Linear(value).parts, [&](const auto& term) {
      const auto& [part, factor] = term;
      const Expr& index = part->op == Op::Div && divisor_of(part) > 0 ? part->operands[0] : part;
      const double turns = static_cast<double>(width) / std::abs(static_cast<double>(factor));
      return index->op == Op::Index && is_loop_of(sum_.loops, index->id) && turns < kLongReduction &&
             2 * turns <= static_cast<double>(bounds_.of(part).max + 1);
    });
  }

  // An index that the equation divides, as in `c / 4 * 8 + o`, becomes two, of which one is the quotient.
  bool split_loop(const Expr& value) {
    for (const auto& [part, factor] : Linear(value).parts) {
      const int64_t length = divisor_of(part);
      if (length == 0 || part->operands[0]->op != Op::Index) continue;
      const auto found = std::ranges::find(sum_.loops, part->operands[0]->id, &ir::Loop::index);
      if (found == sum_.loops.end()) continue;
      const std::vector<ir::Loop> loops = program_.loops_over({ceil_div(found->extent, length), ir::integer(length)});
      const ir::Loop whole = std::exchange(*found, loops[1]);
      sum_.loops.insert(found, loops[0]);
      replace(whole, flatten(indices_of(loops), extents_of(loops)));
      return true;
    }
    return false;
  }

  void eliminate(const ir::Loop& loop, int64_t factor, const Expr& zero) {
    Linear rest(zero * (factor > 0 ? -1 : 1));
    rest.add(ir::index(loop.index), std::abs(factor));
    sum_.guards.push_back(equals(rest.expr() % std::abs(factor), ir::integer(0)));
    replace(loop, rest.expr() / std::abs(factor));
  }

  // Where the quotient is a factor's index, and the loop as long as its axis, as in the gradient of a transposed
  // convolution's weights. That factor then has no other index.
  bool walk_quotient(const ir::Loop& loop, int64_t factor, const Equation& equation) {
    if (std::abs(factor) != 1) return false;
    const Expr quotient = with_plain_indices(equation.value / equation.period, bounds_);
    const double turns = ceil_div(bounds_.most(loop.extent), equation.period);
    for (const Expr& read : factor_reads(sum_.term)) {
      for (size_t axis = 0; axis < read->operands.size(); ++axis) {
        const Expr length = program_.tensor(read->id).shape[axis];
        const Expr shift = Linear(read->operands[axis] - quotient).expr();
        if (!shift->free_indices.empty() || has_read(shift) || bounds_.most(length) > kLongestQuotientAxis * turns)
          continue;
        const Expr position = add_loop_at(loop, length);
        eliminate(loop, factor, equation.value - (position - shift) * equation.period);
        return true;
      }
    }
    return false;
  }

  // The solutions are `step` apart, from a remainder on.
  void skip_turns(const ir::Loop& loop, int64_t factor, const Equation& equation) {
    const int64_t common = std::gcd(factor, equation.period);
    const int64_t step = equation.period / common;
    // Counting down from `step - 1` keeps the other indices' signs in the remainder.
    const Expr origin = ir::integer(factor > 0 ? step - 1 : 0);
    const Expr rest = ir::substitute(equation.value, {{loop.index, origin}});
    const Expr distance = rest / common * inverse_modulo(std::abs(factor) / common, step) % step;
    sum_.guards.push_back(equals(rest % common, ir::integer(0)));
    const Expr turn = add_loop_at(loop, ceil_div(loop.extent, step));
    replace(loop, turn * step + (factor > 0 ? origin - distance : distance));
  }

  Expr add_loop_at(const ir::Loop& place, const Expr& extent) {
    const ir::Loop loop = program_.add_loop(extent);
    sum_.loops.insert(std::ranges::find(sum_.loops, place.index, &ir::Loop::index), loop);
    return ir::index(loop.index);
  }

  void replace(const ir::Loop& loop, const Expr& value) {
    sum_.guards = joined(sum_.guards, masks_of(in_range({value}, {loop.extent})));
    sum_.replace(loop.index, value);
  }

  Program& program_;
  Bounds bounds_;
  GuardedSum sum_;
};

// A sweep skips the keys that its masks rule out by itself.
bool may_be_total(const GuardedSum& sum, Bounds bounds) {
  const auto is_weight = [](const Expr& expr) { return expr->op == Op::Exp || ir::is_reduction(expr->op); };
  return ir::any_node(sum.term, is_weight) ||
         (sum.loops.size() == 1 && bounds.most(sum.loops[0].extent) >= kLongReduction);
}

// A short axis leaves a long loop few turns without any `where`, as the filter's does in `sum[u < n](x[u] * w[i - u])`.
GuardedSum with_short_axes_as_guards(const Program& program, Bounds bounds, GuardedSum sum) {
  for (const Expr& read : factor_reads(sum.term)) {
    for (size_t axis = 0; axis < read->operands.size(); ++axis) {
      const Expr& position = read->operands[axis];
      const Expr& length = program.tensor(read->id).shape[axis];
      const std::vector<ir::Loop> loops = loops_used(position, sum.loops);
      const int64_t width = constant_of(length).value_or(kLongReduction);
      if (width < kLongReduction && loops.size() == 1 && position->free_indices.size() > 1 && is_of_indices(position) &&
          slope(position, loops[0].index) && bounds.most(loops[0].extent) > 4 * width) {
        sum.guards = joined(sum.guards, masks_of(in_range({position}, {length})));
      }
    }
  }
  return sum;
}

Expr with_solved_guards(Program& program, const Bounds& bounds, const Expr& root, bool for_sweeps) {
  return replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (!has_reduction(expr)) return expr;
    if (expr->op != Op::Sum) return nullptr;
    const GuardedSum sum = with_short_axes_as_guards(program, bounds, GuardedSum::of(expr));
    if (sum.guards.empty()) return nullptr;
    if (for_sweeps && may_be_total(sum, bounds)) return expr;
    GuardSolver solver(program, bounds, sum);
    if (!solver.solve()) return nullptr;
    GuardedSum solved = solver.sum();
    solved.term = with_solved_guards(program, bounds, solved.term, for_sweeps);
    return solved.expr();
  });
}

std::optional<ir::Statement> as_gather(Program& program, const ir::Statement& scatter, bool from_zero) {
  if (!is_reorderable_sum(program, scatter) || !std::ranges::all_of(scatter.indices, is_of_indices))
    return std::nullopt;
  const std::vector<ir::Loop> element = program.loops_over(program.tensor(scatter.target).shape);
  GuardedSum sum{.loops = scatter.loops};
  for (size_t axis = 0; axis < element.size(); ++axis)
    sum.guards.push_back(equals(scatter.indices[axis], ir::index(element[axis].index)));
  sum.term = without_guards(scatter.value, sum.guards);
  // The value's own sums join the loops.
  const GuardedSum inner = GuardedSum::of(sum.term);
  sum = {joined(sum.loops, inner.loops), joined(sum.guards, inner.guards), inner.term};

  Bounds bounds = bounds_in(program, scatter);
  bounds.bind(element);
  for (ir::Loop& loop : sum.loops) {
    const Expr longest = at_its_greatest(loop.extent, loop.extent, loops_used(loop.extent, sum.loops));
    if (!longest || longest == loop.extent) continue;
    sum.guards.push_back(less(ir::index(loop.index), std::exchange(loop.extent, longest)));
  }
  GuardSolver solver(program, bounds, sum);
  if (!solver.solve()) return std::nullopt;
  const double turns = bounds.most(extents_of(sum.loops));
  const double elements = bounds.most(extents_of(element));
  if (elements > kMostGatheredElements * turns ||
      elements * bounds.most(extents_of(solver.sum().loops)) > kMostGatheredWork * (turns + elements)) {
    return std::nullopt;
  }
  const Expr total = solver.sum().expr();
  return program.define(scatter.target, element,
                        from_zero ? total : program.read(scatter.target, indices_of(element)) + total);
}

// `for i < n, j < i + 1: y[i, j] = e`, where `e` is worth the threads of the whole target.
std::optional<ir::Statement> as_masked_definition(const Program& program, const ir::Statement& loop, bool from_zero) {
  const std::vector<Expr>& shape = program.tensor(loop.target).shape;
  const std::vector<Expr> extents = extents_of(loop.loops);
  Bounds bounds = bounds_in(program, loop);
  if (!has_reduction(loop.value) || reads_tensor(loop, loop.target) || std::ranges::all_of(extents, ir::is_size_expr) ||
      !std::ranges::all_of(extents, is_of_indices) ||
      !std::ranges::is_permutation(loop.indices, indices_of(loop.loops), ir::equal) ||
      bounds.most(shape) > kMostGatheredElements * bounds.most(extents)) {
    return std::nullopt;
  }
  std::vector<ir::Loop> element;
  element.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) element.push_back({loop.indices[axis]->id, shape[axis]});
  Expr is_written = ir::boolean(true);
  for (const ir::Loop& own : loop.loops) is_written = both(is_written, less(ir::index(own.index), own.extent));
  const Expr old = program.read(loop.target, loop.indices);
  const Expr value = ir::cast(old->type, loop.value);
  return program.define(loop.target, element, choose(is_written, value, from_zero ? ir::number(0, old->type) : old));
}

// `for i < m, r < n: y[i] = max(y[i], e)`, or the same with `min`.
std::optional<ir::Statement> as_extreme(const Program& program, const ir::Statement& loop, bool from_zero) {
  const Expr old = program.read(loop.target, loop.indices);
  if ((loop.value->op != Op::Max && loop.value->op != Op::Min) || !is_float(old->type)) return std::nullopt;
  const int own = ir::equal(loop.value->operands[0], old) ? 0 : 1;
  Expr extreme = loop.value->operands[1 - own];
  if (!ir::equal(loop.value->operands[own], old) || ir::reads_tensor(extreme, loop.target)) return std::nullopt;
  std::vector<ir::Loop> element;
  std::vector<ir::Loop> rest = loop.loops;
  for (const Expr& length : program.tensor(loop.target).shape) {
    const auto along = std::ranges::find_if(rest, [&](const ir::Loop& one) {
      return is_index(loop.indices[element.size()], one.index) && same_value(one.extent, length);
    });
    if (along == rest.end()) return std::nullopt;
    element.push_back({along->index, length});
    rest.erase(along);
  }
  for (auto inner = rest.rbegin(); inner != rest.rend(); ++inner)
    extreme = ir::reduce(loop.value->op == Op::Max ? Op::MaxOver : Op::MinOver, inner->index, inner->extent, extreme);
  return program.define(loop.target, element,
                        ir::binary(loop.value->op, from_zero ? ir::number(0, old->type) : old, extreme));
}

}  // namespace

void solve_guards(Program& program, ir::Statements& statements, bool for_sweeps) {
  for (ir::Statement& statement : statements) {
    if (has_reduction(statement.value))
      statement.value = with_solved_guards(program, bounds_in(program, statement), statement.value, for_sweeps);
  }
}

void gather_scatters(Program& program, ir::Statements& statements) {
  for (size_t i = 0; i < statements.size(); ++i) {
    if (statements[i].kind == ir::Statement::Kind::Define) continue;
    const bool from_zero = starts_at_zero(program, statements, i);
    const bool assigns = statements[i].kind == ir::Statement::Kind::Assign;
    auto definition = assigns ? as_masked_definition(program, statements[i], from_zero)
                              : as_gather(program, statements[i], from_zero);
    if (assigns && !definition) definition = as_extreme(program, statements[i], from_zero);
    if (definition) statements[i] = *definition;
  }
}

}  // namespace tilewright::planning
