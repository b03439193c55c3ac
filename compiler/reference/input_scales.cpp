#include "compiler/reference/input_scales.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "compiler/ir/signature.h"

namespace tilewright::reference {
namespace {

using ir::Expr;
using ir::Op;

// What a term is a product of, through `let`s, as far as the results of earlier reductions.
struct Factors {
  std::set<int> inputs;
  double constant = 1;
  bool has_weights = false;  // An exponential, or a division by a sum: the result is an average.
};

// A power of two whose exponent is stored is a scale, not a weight.
bool is_of_integers(const Expr& expr) {
  return !ir::any_node(expr, [](const Expr& part) { return part->op == Op::Read && is_float(part->type); });
}

class Scales {
 public:
  Scales(const ir::Operator& op, std::span<const int64_t> sizes)
      : op_(op), sizes_(sizes), scales_(op.tensors.size(), 1) {
    for (const ir::Statement& statement : op.statements) definitions_.emplace(statement.target, statement.value);
    for (const ir::Statement& statement : op.statements) note_gains(statement.value, 1);
    for (const ir::Statement& statement : op.statements) {
      for_each_node(statement, [&](const Expr& expr) {
        if (expr->op == Op::Sum) note_sum(expr);
      });
    }
  }

  std::vector<double> take() { return std::move(scales_); }

 private:
  std::optional<double> constant_of(const Expr& expr) const {
    if (expr->op == Op::Real) return std::abs(expr->real);
    if (ir::is_size_expr(expr)) return std::abs(static_cast<double>(ir::try_evaluate_size(expr, sizes_).value_or(1)));
    const bool is_binary = expr->op == Op::Mul || expr->op == Op::Div;
    if (!expr->free_indices.empty() ||
        (!is_binary && expr->op != Op::Cast && expr->op != Op::Sqrt && expr->op != Op::Rsqrt))
      return std::nullopt;
    const std::optional<double> a = constant_of(expr->operands[0]);
    const std::optional<double> b = a && is_binary ? constant_of(expr->operands[1]) : a;
    if (!b) return std::nullopt;
    if (is_binary) return expr->op == Op::Mul ? *a * *b : *a / *b;
    return std::pow(*a, expr->op == Op::Cast ? 1 : expr->op == Op::Sqrt ? 0.5 : -0.5);
  }

  // What a `let` that is read was first defined as.
  Expr resolved(const Expr& expr) const {
    const bool is_let = expr->op == Op::Read && op_.tensors[expr->id].role == ir::Role::Let;
    return is_let && definitions_.contains(expr->id) ? definitions_.at(expr->id) : expr;
  }

  // Finds the constant that each sum is first multiplied by, as the scores of attention are.
  void note_gains(const Expr& expr, double gain) {
    if (const Expr sum = resolved(expr); sum->op == Op::Sum && gain != 1) gains_.emplace(sum, gain);
    if (!seen_.insert(expr).second) return;
    const std::vector<Expr>& operands = expr->operands;
    const bool passes_on = expr->op == Op::Cast || expr->op == Op::Max || expr->op == Op::Where || expr->op == Op::Neg;
    for (size_t i = 0; i < operands.size(); ++i) {
      double own = passes_on ? gain : 1;
      if (expr->op == Op::Mul) own = gain * constant_of(operands[1 - i]).value_or(1);
      if (expr->op == Op::Div && i == 0) own = gain / constant_of(operands[1]).value_or(1);
      note_gains(operands[i], own);
    }
  }

  void collect(const Expr& expr, Factors& factors, ir::ExprSet& seen) const {
    if (!seen.insert(expr).second || ir::is_reduction(expr->op)) return;
    if (expr->op == Op::Read) {
      if (op_.tensors[expr->id].role == ir::Role::Let) return collect(resolved(expr), factors, seen);
      return void(factors.inputs.insert(expr->id));
    }
    const bool weighs = expr->op == Op::Exp || (expr->op == Op::Exp2 && !is_of_integers(expr));
    if (weighs) return void(factors.has_weights = true);
    if (expr->op == Op::Div) factors.has_weights |= resolved(expr->operands[1])->op == Op::Sum;
    for (size_t i = expr->op == Op::Where; i < (expr->op == Op::Div ? 1 : expr->operands.size()); ++i) {
      const std::optional<double> constant = expr->op == Op::Mul ? constant_of(expr->operands[i]) : std::nullopt;
      factors.constant *= constant.value_or(1);
      if (!constant) collect(expr->operands[i], factors, seen);
    }
  }

  // An input is scaled for the first product that it takes part in, and again for a later one of the same length.
  void note_sum(const Expr& sum) {
    Expr term = sum->term();
    Factors sides[2];
    while (term->op == Op::Mul && constant_of(term->operands[1])) {
      sides[0].constant *= *constant_of(term->operands[1]);
      term = Expr(term->operands[0]);
    }
    if (term->op != Op::Mul || term->operands[0]->free_indices == term->operands[1]->free_indices) return;
    for (int side : {0, 1}) {
      ir::ExprSet seen;
      collect(term->operands[side], sides[side], seen);
    }
    const auto is_byte = [&](int id) { return bits_of(op_.tensors[id].type) == 8 && is_integer(op_.tensors[id].type); };
    const auto is_new = [&](int id) { return !lengths_.contains(id); };
    const auto has = [&](const auto& kind) {
      return std::ranges::any_of(sides[0].inputs, kind) + std::ranges::any_of(sides[1].inputs, kind);
    };
    const double length = std::max(ir::is_size_expr(sum->extent()) ? *constant_of(sum->extent()) : 1, 1.0);
    const double gain = (gains_.contains(sum) ? gains_.at(sum) : 1) * sides[0].constant * sides[1].constant;
    const bool is_average = sides[0].has_weights || sides[1].has_weights;
    const int sharers = has(is_new);
    const bool is_direct = !sides[0].inputs.empty() && !sides[1].inputs.empty();
    double scale = std::pow(std::sqrt(length) * std::min(gain, 1.0), sharers == 2 ? -0.5 : -1);
    if (has(is_byte) > 0) scale /= 8;
    for (const Factors& side : sides) {
      for (int id : side.inputs) {
        const auto [first, is_first] = lengths_.emplace(id, sum->extent());
        const bool is_shared_weight = !is_direct && ir::equal(first->second, sum->extent());
        if (!is_average && (is_first || is_shared_weight)) scales_[id] = std::min(scales_[id], scale);
        if (is_average) first->second = sum;
      }
    }
  }

  const ir::Operator& op_;
  std::span<const int64_t> sizes_;
  std::vector<double> scales_;
  std::map<int, Expr> definitions_;
  ir::ExprMap<double> gains_;
  ir::ExprSet seen_;
  std::map<int, Expr> lengths_;  // For an input, the extent of the first sum that it took part in.
};

}  // namespace

std::vector<double> input_scales(const ir::Operator& op, std::span<const int64_t> sizes) {
  return Scales(op, sizes).take();
}

}  // namespace tilewright::reference
