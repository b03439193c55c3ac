#include "compiler/gradient/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/gradient/derivatives.h"
#include "compiler/gradient/recurrence.h"
#include "compiler/gradient/weights.h"
#include "compiler/ir/lines.h"
#include "compiler/ir/narrow_floats.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

// Longer masks are applied and forgotten, or each statement of a chain would repeat those of all after it.
constexpr size_t kMaxMaskNodes = 48;

}  // namespace

Sweep::Sweep(Builder& builder, std::set<int> wanted, const std::set<int>& constants, ir::ExprMap<Expr> stored)
    : builder_(builder), forward_(builder.op.statements), stored_(std::move(stored)), varying_(std::move(wanted)) {
  for (const ir::Statement& statement : forward_) {
    if (!constants.contains(statement.target) && varies(statement.value)) varying_.insert(statement.target);
    known_to_vary_.clear();
  }
}

bool Sweep::varies(const Expr& expr) {
  if (!is_float(expr->type) || expr->op == Op::Floor || expr->op == Op::Round) return false;
  if (expr->op == Op::Read) return varying_.contains(expr->id);
  if (const auto found = known_to_vary_.find(expr); found != known_to_vary_.end()) return found->second;
  const bool result = std::ranges::any_of(expr->operands, [&](const Expr& operand) { return varies(operand); });
  return known_to_vary_[expr] = result;
}

Sweep::Adjoint& Sweep::adjoint_of(int tensor) {
  const auto [entry, is_new] = adjoints_.try_emplace(tensor);
  if (is_new) entry->second.element = builder_.loops_over(builder_.op.tensors[tensor].shape);
  return entry->second;
}

void Sweep::seed(int tensor, int source) {
  if (!varying_.contains(tensor)) return;
  const Context loops = builder_.loops_over(builder_.op.tensors[tensor].shape);
  contribute(tensor, {loops, ir::indices_of(loops), {builder_.read(source, ir::indices_of(loops))}});
}

void Sweep::contribute(int tensor, Scatter scatter) {
  scatter = with_view_named(builder_, "d_" + builder_.op.tensors[tensor].name + "_part", std::move(scatter));
  Adjoint& adjoint = adjoint_of(tensor);
  const std::optional<Masked> sum = as_sum(builder_, scatter, adjoint.element);
  if (!sum) return adjoint.scatters.push_back(with_inner_sums(builder_, std::move(scatter)));
  adjoint.sum = sum_of(adjoint.sum, *sum);
}

void Sweep::store(int tensor, int target) {
  const Adjoint& adjoint = adjoint_of(tensor);
  const ir::Tensor result = builder_.op.tensors[target];
  // Each statement would round a short float again.
  if (ir::is_short_float(result.type) && adjoint.scatters.size() + (adjoint.sum.value != nullptr) > 1) {
    const Context loops = builder_.loops_over(result.shape);
    return builder_.define(target, loops, finish(tensor).at(ir::indices_of(loops)).whole());
  }
  const bool starts_at_zero = result.role == ir::Role::Output && !adjoint.scatters.empty();
  if (adjoint.sum.value || !starts_at_zero) {
    builder_.define(target, adjoint.element,
                    adjoint.sum.value ? adjoint.sum.whole() : ir::number(0, ir::value_type(result.type)));
  }
  for (const auto& [loops, indices, added] : adjoint.scatters) {
    builder_.append({ir::Statement::Kind::Accumulate, target, loops, indices, added.whole()});
  }
  adjoints_.erase(tensor);
}

Masked Sweep::Finished::at(const std::vector<Expr>& indices) const {
  Masked result = adjoint;
  result.value = at_indices(adjoint.value, element, indices);
  for (Expr& mask : result.masks) mask = at_indices(mask, element, indices);
  return result;
}

// Gives a tensor that holds the adjoint so far, and starts a new one.
Sweep::Finished Sweep::finish(int tensor, bool is_read_in_range) {
  const ir::Tensor value = builder_.op.tensors[tensor];
  Adjoint& adjoint = adjoint_of(tensor);
  Masked& sum = adjoint.sum;
  Finished finished{adjoint.element, sum};
  const auto is_masked = [](const Masked& part) { return !part.value || part.has_holes || !part.masks.empty(); };
  const auto is_costly = [](const Expr& mask) { return has_reduction(mask) || node_count(mask) > kMaxMaskNodes; };
  if (adjoint.scatters.empty() && (sum.masks.empty() || !is_costly(only_if_all(sum.masks, ir::integer(0))))) {
    sum.masks.clear();
  } else {
    finished.adjoint = {
        nullptr, {}, is_masked(sum) && std::ranges::all_of(adjoint.scatters, is_masked, &Scatter::adjoint)};
  }
  const bool is_read = adjoint.scatters.empty() && sum.masks.empty() && sum.value->op == Op::Read;
  const bool is_copy = is_read && std::ranges::equal(sum.value->operands, ir::indices_of(adjoint.element), ir::equal) &&
                       std::ranges::equal(builder_.op.tensors[sum.value->id].shape, value.shape, ir::equal);
  // Products then see that their operand has 16 bits.
  const bool is_view = is_read && is_read_in_range && builder_.is_parameter_read(sum.value) &&
                       is_half(builder_.op.tensors[sum.value->id].type) &&
                       !ir::any_node(sum.value->operands, [](const Expr& at) { return at->op == Op::Read; });
  if (is_copy || is_view) {
    adjoints_.erase(tensor);
    return finished;
  }
  const int let = builder_.add_let("d_" + value.name, ir::value_type(value.type), value.shape);
  store(tensor, let);
  finished.adjoint.value = builder_.read(let, ir::indices_of(finished.element));
  return finished;
}

void Sweep::run(const std::map<int, LoopTarget>& loop_targets) {
  for (auto statement = forward_.rbegin(); statement != forward_.rend(); ++statement) {
    const int target = statement->target;
    if (!adjoints_.contains(target)) continue;
    if (ir::reads_tensor(*statement, target)) {
      reverse_recurrence(*statement, loop_targets.at(target));
      continue;
    }
    if (const auto loop = as_running(builder_, *statement)) {
      reverse_recurrence(*loop, {});
      continue;
    }
    const Finished adjoint = finish(target, statement->kind == ir::Statement::Kind::Define);
    if (statement->kind == ir::Statement::Kind::Assign) {
      reverse_assignments(*statement, adjoint);
      continue;
    }
    propagate(statement->value, adjoint.at(statement->indices), statement->loops);
    if (statement->kind != ir::Statement::Kind::Accumulate) continue;
    const Context loops = builder_.loops_over(ir::extents_of(adjoint.element));
    contribute(target, {loops, ir::indices_of(loops), adjoint.at(ir::indices_of(loops))});
  }
}

// Only the last turn that writes an element counts, so the loop is run again to record which that was.
void Sweep::reverse_assignments(const ir::Statement& statement, const Finished& adjoint) {
  const std::vector<Expr> shape = builder_.op.tensors[statement.target].shape;
  const Expr never = ir::integer(-1);
  Expr is_last;
  int turn = 0;
  for (const ir::Loop& loop : statement.loops) {
    turn = builder_.add_let("last_" + builder_.op.index_names[loop.index], ElementType::I64, shape);
    builder_.define(turn, builder_.loops_over(shape), never);
    builder_.append({ir::Statement::Kind::Assign, turn, statement.loops, statement.indices, ir::index(loop.index)});
    const Expr matches = same(builder_.read(turn, statement.indices), ir::index(loop.index));
    is_last = is_last ? ir::binary(Op::And, is_last, matches) : matches;
  }
  propagate(statement.value, adjoint.at(statement.indices).with_mask(is_last), statement.loops);

  const Context loops = builder_.loops_over(shape);
  const std::vector<Expr> at = ir::indices_of(loops);
  contribute(statement.target, {loops, at, adjoint.at(at).with_mask(same(builder_.read(turn, at), never))});
}

void Sweep::reverse_recurrence(const ir::Statement& statement, const LoopTarget& target) {
  const std::optional<Recurrence> recurrence = Recurrence::of(builder_, statement);
  if (!recurrence) {
    throw UserError(fmt::format(
        "`{}` cannot be derived: the `for` that writes `{}` also reads it, and then each of its loops must step by one "
        "along an axis of its own, and no reduction may read it; give each turn an element, or write the backward pass "
        "as an operator of its own",
        builder_.op.name, target.name));
  }
  const int states = statement.target;
  const ir::Tensor tensor = builder_.op.tensors[states];
  const Expr value = recurrence->value(target.initial);
  const auto varying_only = [&](std::set<int> tensors) {
    known_to_vary_.clear();
    return std::exchange(varying_, std::move(tensors));
  };
  const std::set<int> all = varying_only({states});
  std::vector<Scatter> slopes;
  propagate(value, {ir::number(1, value->type)}, statement.loops, &slopes);
  varying_only(all);

  const Finished given = finish(states);
  const Context loops = builder_.loops_over(tensor.shape);
  const std::vector<Expr> at = ir::indices_of(loops);
  const int adjoints = builder_.add_let("d_" + tensor.name, value->type, tensor.shape);
  builder_.define(adjoints, loops, given.at(at).whole());
  if (!slopes.empty()) builder_.append(recurrence->backwards(builder_, adjoints, slopes));

  // An element that no turn writes passes its adjoint on to its first value.
  const Expr is_first = recurrence->leaves_alone(at);
  const bool passes_on = is_first && varying_.contains(target.initial);
  if (!passes_on) varying_.erase(states);
  const bool has_holes = given.adjoint.has_holes || !given.adjoint.masks.empty();
  propagate(value, {builder_.read(adjoints, statement.indices), {}, has_holes}, statement.loops);
  varying_only(all);
  if (!passes_on) return;
  contribute(states, {loops, at, given.at(at)});
  const Finished whole = finish(states);
  contribute(states, {loops, at, whole.at(at).with_mask(is_first)});
}

Masked Sweep::share_of(const Expr& expr, size_t operand, const Masked& adjoint, const Context& context) const {
  Masked share = operand_adjoint(expr, stored_.contains(expr) ? stored_.at(expr) : expr, operand, adjoint);
  if (expr->op != Op::Mul && expr->op != Op::Exp && expr->op != Op::Exp2 && expr->op != Op::Pow) return share;
  const Expr& factor = expr->op == Op::Mul ? expr->operands[1 - operand] : expr;
  for (const Expr& mask : masks_of_weight(builder_, factor, context)) share = share.with_mask(mask);
  return share;
}

void Sweep::propagate(const Expr& root, const Masked& adjoint, const Context& context,
                      std::vector<Scatter>* collected) {
  // Operands before their users, so that in reverse each node has its whole adjoint before passing it on.
  std::vector<Expr> order;
  ir::ExprMap<Masked> adjoints;
  const std::function<void(const Expr&)> visit = [&](const Expr& expr) {
    if (!varies(expr) || !adjoints.try_emplace(expr).second) return;
    if (!ir::is_reduction(expr->op)) std::ranges::for_each(expr->operands, visit);
    order.push_back(expr);
  };
  visit(root);
  adjoints[root] = adjoint;

  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const Expr& expr = *node;
    Masked own = adjoints.at(expr);
    own.value = ir::on_line(own.value, expr->line);
    if (expr->op == Op::Read) {
      const Scatter share{context, expr->operands, own};
      collected ? collected->push_back(share) : contribute(expr->id, share);
    } else if (ir::is_reduction(expr->op)) {
      Context inner = context;
      inner.push_back({expr->id, expr->extent()});
      propagate(expr->term(), term_adjoint(builder_, expr, own, context), inner, collected);
    } else {
      for (size_t i = 0; i < expr->operands.size(); ++i) {
        if (!varies(expr->operands[i])) continue;
        Masked& total = adjoints.at(expr->operands[i]);
        total = sum_of(total, share_of(expr, i, own, context));
      }
    }
  }
}

}  // namespace tilewright::gradient
