#include "compiler/reference/accumulators.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/plan/integer_math.h"

namespace tilewright::reference {
namespace {

using ir::Op;

constexpr double kSmallestF16 = 0x1p-24;
// Each of up to 128 terms is cut off 13 bits below the largest of them, or below their sum so far.
constexpr double kFp8SumError = 0x1p-7;
// A kernel that loses more than this to one long running sum should have split it.
constexpr double kMostBiasedRoundings = 8192;

Estimate identity_of(const ir::Node& node) {
  const bool is_real = is_float(node.type);
  const auto [lowest, highest] = plan::integer_limits(node.cast_type);
  switch (node.op) {
    case Op::Product: return is_real ? real_estimate(1) : integer_estimate(1);
    case Op::MaxOver: return is_real ? real_estimate(-INFINITY) : integer_estimate(lowest);
    case Op::MinOver: return is_real ? real_estimate(INFINITY) : integer_estimate(highest);
    default: return {};
  }
}

}  // namespace

double RealSum::inherited_error(const SumRules& rules) const {
  if (!rules.errors_cancel) return totals_.errors;
  // Each term's bound is several times its likely error already.
  const double likely = 1.5 * std::sqrt(rules.repeats * totals_.squared_errors) + std::abs(totals_.signed_errors);
  return std::min(totals_.errors, likely);
}

Estimate RealSum::result(ElementType type, const SumRules& rules) const {
  const std::optional<ElementType> operand_type = rules.operand_type;
  const double value = not_finite_ + totals_.sum;
  const double magnitudes = totals_.magnitudes;
  const bool overflows =
      magnitudes + totals_.errors > largest(type) || (operand_type == ElementType::F16 && operand_overflows_f16_);
  if (overflows) return real_estimate(value, INFINITY);
  // An operand that rounds to zero turns an infinite product into NaN.
  if (not_finite_ != 0)
    return real_estimate(value, is_half(operand_type.value_or(type)) && std::isinf(value) ? INFINITY : 0);
  // Negative zeros sum to either zero, depending on how the sum starts.
  if (magnitudes == 0)
    return real_estimate(value, totals_.errors + (totals_.count > 0 && std::signbit(totals_.sum) ? DBL_MIN : 0));

  // Rounding errors mostly cancel, but may all lean one way where the partial sums are large.
  const double count = static_cast<double>(totals_.count) * rules.inner_terms;
  const double roundings =
      (2 * std::sqrt(count) + 4) * magnitudes + std::min(count / 2, kMostBiasedRoundings) * largest_partial_sum_;
  double error = inherited_error(rules) + roundoff(type) * roundings + count * smallest_normal(type);
  if (operand_type == ElementType::F8E4M3) {
    error += kFp8SumError * (std::sqrt(rules.repeats * totals_.squares) + largest_partial_sum_);
  } else if (operand_type) {
    const double likely = 6 * std::sqrt(rules.repeats * totals_.squares) + 2 * largest_partial_sum_;
    error += roundoff(*operand_type) * std::min(2 * magnitudes, likely);
    if (operand_type == ElementType::F16) error += kSmallestF16 * totals_.half_factors;
  }
  return real_estimate(value, error);
}

Reduction::Reduction(const ir::Node& node, const SumRules& rules)
    : node_(node), term_type_(node.term()->type), rules_(rules), folded_(identity_of(node)) {}

void Reduction::add(const Term& term) {
  switch (node_.op) {
    case Op::Sum:
      if (is_float(term_type_)) return sum_.add(term);
      folded_ = apply_to_integers(Op::Add, folded_, term.value);
      break;
    case Op::Product: add_factor(term.value); break;
    case Op::MaxOver:
    case Op::MinOver:
      folded_ = count_ == 0 ? term.value
                            : apply(node_.op == Op::MaxOver ? Op::Max : Op::Min, term_type_, folded_, term.value);
      break;
    default: add_contender(term.value);
  }
  ++count_;
}

void Reduction::add(std::span<const Term> run) {
  if (node_.op != Op::Sum || !is_float(term_type_)) {
    for (const Term& term : run) add(term);
    return;
  }
  RealSum sum = sum_;  // It can stay in registers.
  for (const Term& term : run) sum.add(term);
  sum_ = sum;
}

Estimate Reduction::result() const {
  if (ir::is_arg_reduction(node_.op)) return winner();
  if (node_.op == Op::Sum && is_float(term_type_)) return sum_.result(term_type_, rules_);
  return growth_ >= largest(term_type_) || decay_ < smallest_normal(term_type_) ? opened(folded_) : folded_;
}

void Reduction::add_factor(Estimate factor) {
  folded_ = apply(Op::Mul, term_type_, folded_, factor);
  if (!is_float(term_type_) || !std::isfinite(factor.real) || factor.real == 0) return;
  (std::abs(factor.real) > 1 ? growth_ : decay_) *= std::abs(factor.real);
}

void Reduction::add_contender(Estimate contender) {
  any_open_ |= contender.is_open();
  Contender next{is_float(term_type_) ? contender.real : static_cast<long double>(contender.integer), contender.error};
  if (node_.op == Op::ArgMin) next.value = -next.value;
  if (count_ == 0 || next.value > best_.value || (std::isnan(next.value) && !std::isnan(best_.value))) {
    std::swap(best_, next);
    best_index_ = count_;
  }
  long double& loser = next.error == 0 ? best_exact_loser_ : best_inexact_loser_;
  loser = std::max(loser, next.value + next.error);
}

Estimate Reduction::winner() const {
  const long double least = best_.value - best_.error;
  const bool is_contested =
      (std::isfinite(least) && best_inexact_loser_ >= least) || (best_.error > 0 && best_exact_loser_ >= least);
  const int64_t farthest = std::max(best_index_, count_ - 1 - best_index_);
  return integer_estimate(best_index_, any_open_ || is_contested ? static_cast<double>(farthest) : 0);
}

}  // namespace tilewright::reference
