#include "compiler/planning/local_sums.h"

#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;
using Polynomial = std::optional<std::vector<LocalSum>>;

// Each is another reduction over the part.
constexpr size_t kMostLocalSums = 6;

class LocalExpansion {
 public:
  LocalExpansion(const Expr& sum, const ir::Predicate& is_total,
                 const std::function<LocalCentre(const Expr&)>& centre_of)
      : sum_(sum), is_total_(is_total), centre_of_(centre_of) {}

  Polynomial of(const Expr& expr) {
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    return known_[expr] = expand(expr);
  }

  // A part's deviations from its own mean add up to nothing.
  bool vanishes(const LocalSum& share) const { return deviations_.contains(share.term); }

 private:
  bool varies(const Expr& expr) const { return ir::uses_index(expr, sum_->id); }
  bool is_known(const Expr& expr) const { return !ir::any_node(expr, is_total_); }
  Expr number(int value) const { return ir::number(value, sum_->type); }

  Polynomial expand(const Expr& expr) {
    if (expr->type != sum_->type) return std::nullopt;
    if (!varies(expr)) return {{{expr, number(1)}}};
    if (is_known(expr)) return {{{number(1), expr}}};
    const std::vector<Expr>& operands = expr->operands;
    switch (expr->op) {
      case Op::Neg: return times(of(operands[0]), of(number(-1)));
      case Op::Add:
      case Op::Sub:
        if (expr->op == Op::Sub && !varies(operands[1]) && is_known(operands[0]))
          return deviation(operands[0], operands[1]);
        if (!varies(operands[0]) || !varies(operands[1])) return std::nullopt;
        return plus(of(operands[0]), times(of(operands[1]), of(number(expr->op == Op::Sub ? -1 : 1))));
      case Op::Mul: return times(of(operands[0]), of(operands[1]));
      case Op::Div: return varies(operands[1]) ? std::nullopt : times(of(operands[0]), of(number(1) / operands[1]));
      case Op::Pow: return is_number(operands[1], 2) ? times(of(operands[0]), of(operands[0])) : std::nullopt;
      case Op::Exp: return exponential(operands[0]);
      default: return std::nullopt;
    }
  }

  // A total within `fixed` that reduces `value` itself, so that the part's own is a good stand-in.
  Expr total_of(Op op, const Expr& value, const Expr& fixed) const {
    for (const Expr& total : ir::outermost(fixed, is_total_)) {
      if (total->op == op && same_value(total->extent(), sum_->extent()) &&
          ir::equal(ir::substitute(total->term(), {{total->id, ir::index(sum_->id)}}), value)) {
        return total;
      }
    }
    return nullptr;
  }

  Polynomial deviation(const Expr& value, const Expr& mean) {
    const Expr total = total_of(Op::Sum, value, mean);
    // Multiplied out without a centre, a square would lose its digits.
    if (!total) return std::nullopt;
    const LocalCentre centre = centre_of_(total);
    const Expr local = *deviations_.insert(value - centre.in_term).first;
    return {{{number(1), local}, {centre.in_weight - mean, number(1)}}};
  }

  // As of `x - peak - log(total)`.
  Polynomial exponential(const Expr& exponent) {
    Expr value = exponent;
    std::vector<Expr> subtracted;
    for (; value->op == Op::Sub && !varies(value->operands[1]) && !is_known(value); value = Expr(value->operands[0]))
      subtracted.insert(subtracted.begin(), value->operands[1]);
    const Expr total = subtracted.empty() || !is_known(value) ? nullptr : total_of(Op::MaxOver, value, subtracted[0]);
    if (!total) return std::nullopt;
    const LocalCentre peak = centre_of_(total);
    Expr fade = peak.in_weight;
    for (const Expr& fixed : subtracted) fade = fade - fixed;
    const Expr shift = choose(equals(peak.in_term, ir::real(-INFINITY, sum_->type)), number(0), peak.in_term);
    return {{{ir::unary(Op::Exp, fade), ir::unary(Op::Exp, value - shift)}}};
  }

  static void add(std::vector<LocalSum>& shares, const LocalSum& share) {
    const auto same =
        std::ranges::find_if(shares, [&](const LocalSum& one) { return ir::equal(one.term, share.term); });
    if (same == shares.end()) return shares.push_back(share);
    same->weight = same->weight + share.weight;
  }

  static Polynomial plus(Polynomial a, const Polynomial& b) {
    if (!a || !b) return std::nullopt;
    for (const LocalSum& share : *b) add(*a, share);
    return a->size() > kMostLocalSums ? std::nullopt : a;
  }

  static Polynomial times(const Polynomial& a, const Polynomial& b) {
    if (!a || !b) return std::nullopt;
    std::vector<LocalSum> shares;
    for (const LocalSum& x : *a) {
      for (const LocalSum& y : *b) add(shares, {x.weight * y.weight, x.term * y.term});
    }
    return shares.size() > kMostLocalSums ? Polynomial() : shares;
  }

  const Expr& sum_;
  const ir::Predicate& is_total_;
  const std::function<LocalCentre(const Expr&)>& centre_of_;
  ir::ExprMap<Polynomial> known_;
  ir::ExprSet deviations_;
};

}  // namespace

std::optional<std::vector<LocalSum>> local_sums(const Expr& sum, const ir::Predicate& is_total,
                                                const std::function<LocalCentre(const Expr& total)>& centre_of) {
  if (sum->op != Op::Sum || !is_float(sum->type) || ir::any_node(sum->extent(), is_total)) return std::nullopt;
  LocalExpansion expansion(sum, is_total, centre_of);
  Polynomial shares = expansion.of(sum->term());
  if (shares) std::erase_if(*shares, [&](const LocalSum& share) { return expansion.vanishes(share); });
  return shares;
}

}  // namespace tilewright::planning
