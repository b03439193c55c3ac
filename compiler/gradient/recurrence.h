// The gradient of a `for` that reads its own target. It writes each element once, so each read finds either the last
// value or the first. The adjoints then follow from a second such `for`, which runs backwards.
#pragma once

#include <optional>
#include <vector>

#include "compiler/gradient/transpose.h"

namespace tilewright::gradient {

class Recurrence {
 public:
  // Nothing unless each loop steps along an axis of its own, and no reduction reads the target.
  static std::optional<Recurrence> of(const Builder& builder, const ir::Statement& loop);

  // What each turn assigns, in terms of the finished target and of `initial`, which is -1 for zeros.
  ir::Expr value(int initial) const;
  // Null where the `for` writes every element.
  ir::Expr leaves_alone(const std::vector<ir::Expr>& element) const;
  // The `for` that passes each element of `adjoints` on to those that it was made from. `slopes` are the derivatives of
  // `value` by its reads of the target.
  ir::Statement backwards(Builder& builder, int adjoints, const std::vector<Scatter>& slopes) const;

 private:
  // Along `axis`, one loop's turn t writes `first + direction * t`.
  struct Motion {
    size_t axis = 0;
    ir::Expr first;
    int64_t direction = 1;
  };

  Recurrence(const Builder& builder, ir::Statement loop) : builder_(&builder), loop_(std::move(loop)) {}

  ir::Expr turn_of(size_t loop, const std::vector<ir::Expr>& element) const;
  // How many turns of a loop before this one the element was written, where that is a constant.
  std::optional<int64_t> lag_of(size_t loop, const std::vector<ir::Expr>& element) const;
  bool has_fixed_lags(const std::vector<ir::Expr>& element) const;
  ir::Expr is_earlier(const std::vector<ir::Expr>& element) const;
  bool moves_along(size_t axis) const;

  const Builder* builder_;
  ir::Statement loop_;
  std::vector<Motion> motions_;  // Of each loop.
};

// For a definition by a sum, product, maximum or minimum that gains one term from each element to the next, the `for`
// that gives the same. Its gradient takes linear time, where that of the reduction would take quadratic time.
std::optional<ir::Statement> as_running(const Builder& builder, const ir::Statement& definition);

}  // namespace tilewright::gradient
