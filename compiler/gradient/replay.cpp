#include "compiler/gradient/replay.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compiler/gradient/normalisers.h"
#include "compiler/gradient/shifts.h"
#include "compiler/ir/spelling.h"

namespace tilewright::gradient {
namespace {

using ir::Expr;
using ir::Op;

constexpr size_t kMaxUnnamedNodes = 64;
constexpr int64_t kLargestWindow = 256;

// Gives each reduction a `let`, so that its gradient is summed once and not for every use. A long expression is cut
// into lets too: the gradient of each of its reads would otherwise repeat all of it.
class Namer {
 public:
  Namer(Builder& builder, Context context) : builder_(builder), context_(std::move(context)) {}

  Expr within(const Expr& expr) {
    if (const Expr chosen = as_choice_in_window(expr)) return within(Expr(choices_.emplace_back(chosen)));
    std::vector<Expr> operands;
    if (ir::is_reduction(expr->op)) {
      operands.push_back(named(expr->extent()));
      context_.push_back({expr->id, operands[0]});
      const bool is_one_sum = expr->op == Op::Sum && expr->term()->op == Op::Sum;
      operands.push_back(is_one_sum ? within(expr->term()) : named(expr->term()));
      context_.pop_back();
      if (ir::is_ranked(expr->op)) operands.push_back(named(expr->place()));
    } else {
      for (const Expr& operand : expr->operands) operands.push_back(named(operand));
    }
    const Expr result = ir::with_operands(expr, std::move(operands));
    const Expr rewritten = with_normaliser_outside(builder_, result, context_);
    return rewritten ? rewritten : result;
  }

  Expr named(const Expr& expr) {
    if (const auto found = done_.find(expr.get()); found != done_.end()) return found->second;
    Expr result = within(expr);
    if (ir::is_reduction(result->op)) {
      result = builder_.name_value(std::string(ir::find_spelling(result->op)->text), result, context_);
    } else if (result->op != Op::Read && is_extremum(builder_, result)) {
      result = builder_.name_value("shift", result, context_);
    } else if (context_.size() == statement_loops_ && is_float(expr->type) && node_count(result) > kMaxUnnamedNodes) {
      result = builder_.name_value("part", result, context_);
    }
    return done_[expr.get()] = result;
  }

 private:
  // A pooling's extremum over several axes, as the term at one winner. Each axis would otherwise store values and
  // winners of its own.
  Expr as_choice_in_window(const Expr& extremum) {
    if ((extremum->op != Op::MaxOver && extremum->op != Op::MinOver) || !is_float(extremum->type)) return nullptr;
    Context window;
    int64_t terms = 1;
    Expr term = extremum;
    for (; term->op == extremum->op; term = Expr(term->term())) {
      const int64_t length = term->extent()->op == Op::Integer ? term->extent()->integer : 0;
      if (length < 1 || length > kLargestWindow / terms) return nullptr;
      terms *= length;
      window.push_back({term->id, term->extent()});
    }
    const auto slides = [&](const Expr& expr) {
      return expr->op == Op::Add && !loops_used(expr, window).empty() && !loops_used(expr, context_).empty() &&
             expr->type == ElementType::I64;
    };
    if (window.size() < 2 || has_reduction(term) || !ir::any_node(term, slides)) return nullptr;
    const int flat = builder_.op.add_index("flat");
    std::vector<Expr> taps;
    Expr place;
    int64_t stride = terms;
    for (const ir::Loop& loop : window) {
      stride /= loop.extent->integer;
      taps.push_back(ir::binary(Op::Mod, divide(ir::index(flat), ir::integer(stride)), loop.extent));
      place = place ? add(mul(place, loop.extent), ir::index(loop.index)) : ir::index(loop.index);
    }
    const Op search = extremum->op == Op::MaxOver ? Op::ArgMax : Op::ArgMin;
    const Expr winner = ir::reduce(search, flat, ir::integer(terms), at_indices(term, window, taps));
    Expr chosen = only_if(same(place, builder_.name_value("winner", winner, context_)), term);
    for (auto loop = window.rbegin(); loop != window.rend(); ++loop)
      chosen = ir::reduce(Op::Sum, loop->index, loop->extent, chosen);
    return chosen;
  }

  Builder& builder_;
  Context context_;
  size_t statement_loops_ = context_.size();
  std::unordered_map<const ir::Node*, Expr> done_;
  std::vector<Expr> choices_;  // So that no other node takes an address in `done_`.
};

}  // namespace

Replay replay(const ir::Operator& forward, Builder& builder) {
  constexpr int kUnwritten = -1;
  Replay result;
  std::vector<int>& latest = result.latest;
  for (const ir::Tensor& tensor : forward.tensors) {
    const bool is_input = tensor.role != ir::Role::Output && tensor.role != ir::Role::Let;
    latest.push_back(is_input ? static_cast<int>(latest.size()) : kUnwritten);
  }
  const auto on_latest = [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      return expr->op == Op::Read ? builder.read(latest[expr->id], expr->operands) : expr;
    });
  };

  for (ir::Statement statement : forward.statements) {
    const ir::Tensor& tensor = forward.tensors[statement.target];
    const ElementType value_type = ir::value_type(tensor.type);
    int& version = latest[statement.target];
    if (statement.kind == ir::Statement::Kind::Define) {
      const Expr value = ir::cast(tensor.type, on_latest(statement.value));
      version = builder.add_let(tensor.name, value_type, tensor.shape);
      builder.define(version, statement.loops, Namer(builder, statement.loops).within(value));
      continue;
    }
    const Context everywhere = builder.loops_over(tensor.shape);
    const Expr start =
        version == kUnwritten ? ir::number(0, value_type) : builder.read(version, ir::indices_of(everywhere));
    const int initial = std::exchange(version, builder.add_let(tensor.name, tensor.type, tensor.shape));
    builder.define(version, everywhere, start);

    result.loop_targets[version] = {tensor.name, initial};
    statement.target = version;
    transform(statement, on_latest);
    if (!ir::reads_tensor(statement.value, version)) {
      statement.value = Namer(builder, statement.loops).named(statement.value);
    }
    builder.append(std::move(statement));
  }
  return result;
}

}  // namespace tilewright::gradient
