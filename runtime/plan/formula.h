// Integer expressions that the runtime evaluates for each call: grids, arguments, preconditions.
#pragma once

#include <cstdint>
#include <vector>

namespace tilewright::plan {

struct Formula {
  enum class Kind {
    Constant,          // `value`
    Size,              // The size numbered `value`.
    Stride,            // Of parameter `value` along `axis`, in addressable units.
    Address,           // Of parameter `value`'s first element.
    ResidentClusters,  // How many of this launch's clusters (blocks, without clusters) fit the device at once.
    PrefetchConst,     // 1 where the caller lets `const` tensors be fetched while earlier kernels run.
    Add,
    Subtract,
    Multiply,
    Divide,  // Rounds down; 0 for a divisor of 0.
    Modulo,  // Likewise.
    Min,
    Max,
    Less,
    Equal,
  };

  Kind kind = Kind::Constant;
  int64_t value = 0;
  int axis = 0;
  std::vector<Formula> operands;  // Two for Add and all after it, else none.

  static Formula constant(int64_t value) { return {Kind::Constant, value, 0, {}}; }
  static Formula leaf(Kind kind, int64_t value = 0, int axis = 0) { return {kind, value, axis, {}}; }
  static Formula binary(Kind kind, Formula a, Formula b) { return {kind, 0, 0, {std::move(a), std::move(b)}}; }
};

}  // namespace tilewright::plan
