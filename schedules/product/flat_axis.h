// Several loops walked as one, in row-major order: a side of a product, or its depth.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::schedules {

class FlatAxis {
 public:
  // The first `kept` loops stay loops of their own. Where several others remain, the last is padded to a multiple of
  // `padding`.
  FlatAxis(planning::Program& program, const std::vector<ir::Loop>& loops, size_t kept, int padding);

  const ir::Loop& flat() const { return flat_; }
  const std::vector<ir::Loop>& kept() const { return kept_; }
  const std::vector<ir::Loop>& merged() const { return merged_; }
  std::vector<ir::Loop> loops() const { return planning::joined(kept_, merged_); }
  // Of the last loop, with its padding.
  const ir::Expr& run() const { return lengths_.back(); }
  bool is_padded() const;
  // False within the padding.
  ir::Expr is_inside() const;

  // `root` in terms of the flat index. Axes of a tensor that the loops walk whole and in order become one of a view.
  // `multiples` are those of the sizes; they let the lowering see which neighbours stay neighbours.
  ir::Expr flattened(planning::Program& program, const ir::Expr& root, const std::vector<int64_t>& multiples) const;
  // Likewise, without views.
  ir::Expr substituted(const ir::Expr& root, const std::vector<int64_t>& multiples) const;

 private:
  // The position among the merged loops from `first` below `end`.
  ir::Expr position(size_t first, size_t end, const std::vector<int64_t>& multiples) const;
  ir::Expr through_view(planning::Program& program, const ir::Expr& read, const std::vector<int64_t>& multiples) const;

  std::vector<ir::Loop> kept_;
  std::vector<ir::Loop> merged_;
  std::vector<ir::Expr> lengths_;
  ir::Loop flat_;
};

// An extent as a number of turns, which is never negative.
ir::Expr turns_of(const planning::Program& program, const ir::Expr& extent);
bool may_reshape(const planning::Program& program, int tensor);

}  // namespace tilewright::schedules
