// The values that an integer expression can take.
#pragma once

#include <limits>
#include <map>
#include <unordered_map>

#include "compiler/planning/program.h"

namespace tilewright::planning {

struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  static Interval of_type(ElementType type);
  bool within(const Interval& other) const { return min >= other.min && max <= other.max; }
};

class Bounds {
 public:
  explicit Bounds(const Program& program) : program_(&program), sizes_(program.sizes) {}
  Bounds(const Program& program, const SizePoint& point);

  void bind(int index, Interval interval);
  void bind(const ir::Loop& loop);
  void bind(const std::vector<ir::Loop>& loops);

  Interval of(const ir::Expr& expr);
  // The most iterations of a loop with this extent.
  int64_t most(const ir::Expr& extent);
  // The most iterations of a nest, or elements of a shape.
  double most(const std::vector<ir::Expr>& extents);

  // Folds the comparisons, minima and maxima that the bounds decide, and divisions that undo a reshape.
  ir::Expr simplify(const ir::Expr& root);

 private:
  Interval compute(const ir::Expr& expr);
  Interval of_reduction(const ir::Expr& expr);
  ir::Expr without_reshape(const ir::Expr& expr);

  const Program* program_;
  std::vector<SizeRange> sizes_;
  std::map<int, Interval> indices_;
  std::map<int, ir::Expr> extents_;
  std::unordered_map<ir::Expr, Interval> known_;
};

// Bounds for every index of a statement. An index that two reductions bind to different extents stays unknown.
Bounds bounds_in(const Program& program, const ir::Statement& statement);

}  // namespace tilewright::planning
