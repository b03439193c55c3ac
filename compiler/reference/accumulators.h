// Reductions of estimates, bounded for any order in which a kernel may take the terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/reference/estimate.h"

namespace tilewright::reference {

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

class RealSum {
 public:
  void add(const Term& term);
  // `operand_type` is the 16-bit type that the computed factor of each term may be rounded to.
  Estimate result(ElementType type, std::optional<ElementType> operand_type = std::nullopt) const;

 private:
  int64_t count_ = 0;
  double sum_ = -0.0;
  double not_finite_ = 0;  // The sum of the terms that are NaN or infinite.
  double inherited_error_ = 0;
  double magnitudes_ = 0;
  double squares_ = 0;
  double largest_partial_sum_ = 0;
  double half_factors_ = 0;
  bool operand_overflows_f16_ = false;
};

class Reduction {
 public:
  Reduction(const ir::Node& node, std::optional<ElementType> operand_type);
  void add(const Term& term);
  Estimate result() const;

 private:
  void add_factor(Estimate factor);
  void add_contender(Estimate contender);
  Estimate winner() const;

  const ir::Node& node_;
  ElementType term_type_;
  std::optional<ElementType> operand_type_;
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
