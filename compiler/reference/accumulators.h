// Reductions of estimates, bounded for any order in which a kernel may take the terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "compiler/reference/estimate.h"

namespace tilewright::reference {

inline constexpr double kLargestF16 = 65504;

struct Term {
  Estimate value{};
  // Magnitudes of the product's 16-bit factors. Tensor cores may take any one of them as it is, and round the rest.
  double largest_half = 0;
  double smallest_half = INFINITY;

  void add_half_factor(double factor) {
    largest_half = std::max(largest_half, std::abs(factor));
    smallest_half = std::min(smallest_half, std::abs(factor));
  }
};

// What a kernel may do with one sum, beyond taking its terms in any order.
struct SumRules {
  std::optional<ElementType> operand_type;  // The 16-bit type that the computed factor of each term may be rounded to.
  double inner_terms = 1;                   // Each term is a sum of so many, which may all join one running sum.
  double repeats = 1;                       // So many terms are equal, and are rounded alike.
  bool errors_cancel = false;               // The terms' errors are independent, but for a common relative one.
};

// Of a run of finite terms.
struct Totals {
  int64_t count = 0;
  double sum = -0.0;
  double magnitudes = 0;
  double squares = 0;
  double errors = 0;
  double squared_errors = 0;
  double signed_errors = 0;  // Each with the sign of its term.
  double half_factors = 0;
};

class RealSum {
 public:
  [[gnu::always_inline]] void add(const Term& term) {
    const auto [value, error] = std::pair(term.value.real, term.value.error);
    if (!std::isfinite(value)) {
      not_finite_ += value;
      return add(Totals{.count = 1, .errors = error});
    }
    add(Totals{1, value, std::abs(value), value * value, error, error * error, std::copysign(error, value),
               term.largest_half});
    operand_overflows_f16_ |= std::abs(value) > kLargestF16 * term.smallest_half;
  }

  void add(const Totals& run) {
    totals_.count += run.count;
    totals_.sum += run.sum;
    totals_.magnitudes += run.magnitudes;
    totals_.squares += run.squares;
    totals_.errors += run.errors;
    totals_.squared_errors += run.squared_errors;
    totals_.signed_errors += run.signed_errors;
    totals_.half_factors += run.half_factors;
    largest_partial_sum_ = std::max(largest_partial_sum_, std::abs(totals_.sum));
  }

  Estimate result(ElementType type, const SumRules& rules = {}) const;

 private:
  double inherited_error(const SumRules& rules) const;

  Totals totals_;
  double not_finite_ = 0;  // The sum of the terms that are NaN or infinite.
  double largest_partial_sum_ = 0;
  bool operand_overflows_f16_ = false;
};

class Reduction {
 public:
  Reduction(const ir::Node& node, const SumRules& rules);
  void add(const Term& term);
  void add(std::span<const Term> run);
  Estimate result() const;

 private:
  void add_factor(Estimate factor);
  void add_contender(Estimate contender);
  Estimate winner() const;

  const ir::Node& node_;
  ElementType term_type_;
  const SumRules& rules_;
  int64_t count_ = 0;
  Estimate folded_{};
  RealSum sum_;

  // Of a product: the most and the least that a partial product can be.
  double growth_ = 1;
  double decay_ = 1;

  // Of an argmax, or of an argmin with its terms negated. A long double holds any i64.
  struct Contender {
    long double value = -INFINITY;
    double error = 0;
  };
  Contender best_;
  int64_t best_index_ = 0;
  long double best_exact_loser_ = -INFINITY;
  long double best_inexact_loser_ = -INFINITY;  // At the top of its range.
  bool any_open_ = false;
};

}  // namespace tilewright::reference
