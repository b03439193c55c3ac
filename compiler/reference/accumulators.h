// Reductions of estimates, bounded for any order in which a kernel may take the terms.
#pragma once

#include <cmath>
#include <optional>

#include "compiler/reference/estimate.h"

namespace tilewright::reference {

struct Term {
  Estimate value{};
  double half_factor = 0;  // The magnitude of the product's 16-bit factor, where tensor cores may round the rest.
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
