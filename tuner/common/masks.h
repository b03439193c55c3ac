// Which iterations of an operator's loops can matter, for counting its work.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "compiler/problem.h"

namespace tilewright::tuner {

// Of the combinations of `indices`, only this share is needed.
struct Mask {
  std::vector<int> indices;  // Sorted.
  double share = 1;
};

class Masks {
 public:
  Masks(const ir::Operator& op, const SizePoint& point);

  // Notes how far an index can run, and gives the mask of a bound that varies. Outer indices come first.
  // A bound from data is taken at half of the axis that the index runs along in `body`.
  Mask open(const ir::Loop& loop, std::span<const ir::Expr> body);
  // Of indices that are open, ignoring all masks.
  double combinations(const std::vector<int>& indices) const;

  // Where a condition can have the value `truth`.
  Mask where(const ir::Expr& condition, bool truth) const;
  // Where a reduction's term is not plainly one that changes nothing, as `exp(-inf) * v` is in a sum.
  Mask of_terms(const ir::Expr& reduction);

 private:
  // An expression is `otherwise` wherever `condition` is not `truth`.
  struct Gate {
    ir::Expr condition;
    bool truth = true;
    double otherwise = 0;
  };

  std::optional<Gate> gate_of(const ir::Expr& expr);
  std::optional<Gate> find_gate(const ir::Expr& expr);
  double reach_in_data(const ir::Loop& loop, std::span<const ir::Expr> body) const;
  std::optional<int64_t> evaluate(const ir::Expr& expr, const std::map<int, int64_t>& indices) const;

  const ir::Operator& op_;
  const SizePoint& point_;
  std::vector<double> extents_;
  std::map<int, const ir::Statement*> definitions_;  // Of the tensors that one statement writes.
  std::unordered_map<const ir::Node*, std::optional<Gate>> gates_;
};

}  // namespace tilewright::tuner
