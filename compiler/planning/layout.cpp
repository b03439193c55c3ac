#include "compiler/planning/layout.h"

#include <algorithm>
#include <numeric>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

constexpr int64_t kLargestMultiple = 128;

}  // namespace

std::vector<ir::Expr> unit_shape(const Program& program, int tensor) {
  std::vector<ir::Expr> shape = program.tensor(tensor).shape;
  if (is_packed(program.tensor(tensor).type)) shape.back() = ceil_div(shape.back(), 2);
  return shape;
}

std::vector<ir::Expr> padded_shape(const Program& program, int tensor) {
  std::vector<ir::Expr> shape = unit_shape(program, tensor);
  const int multiple = program.storage(tensor).row_multiple;
  if (multiple > 1) shape.back() = ceil_div(shape.back(), multiple) * multiple;
  return shape;
}

ir::Expr bytes_of(const Program& program, int tensor) {
  return product(padded_shape(program, tensor)) * unit_bytes(program.tensor(tensor).type);
}

int known_multiple(const ir::Expr& sizes, const std::vector<int64_t>& size_multiples) {
  const auto of = [&](const ir::Expr& operand) { return known_multiple(operand, size_multiples); };
  const auto& operands = sizes->operands;
  switch (sizes->op) {
    case ir::Op::Integer: return std::gcd(sizes->integer % kLargestMultiple, kLargestMultiple);
    case ir::Op::Size: return std::gcd(size_multiples[sizes->id], kLargestMultiple);
    case ir::Op::Mul: return std::gcd<int64_t>(of(operands[0]) * of(operands[1]), kLargestMultiple);
    case ir::Op::Add:
    case ir::Op::Sub: return std::min(of(operands[0]), of(operands[1]));
    case ir::Op::Div: {
      // Adding less than the divisor to a multiple of it changes nothing.
      const int64_t divisor = constant_of(operands[1]).value_or(0);
      ir::Expr dividend = operands[0];
      if (dividend->op == ir::Op::Add) {
        const int64_t added = constant_of(dividend->operands[1]).value_or(-1);
        if (added >= 0 && added < divisor) dividend = ir::Expr(dividend->operands[0]);
      }
      return divisor > 0 && of(dividend) % divisor == 0 ? of(dividend) / divisor : 1;
    }
    default: return 1;
  }
}

bool assume_multiple(const Program& program, const ir::Expr& sizes, int factor, std::vector<int64_t>& size_multiples) {
  std::vector<int64_t> raised = size_multiples;
  for (int64_t step = 2; known_multiple(sizes, raised) % factor != 0; step *= 2) {
    bool possible = step <= kLargestMultiple;
    ir::for_each_node(sizes, [&](const ir::Expr& expr) {
      if (expr->op != ir::Op::Size) return;
      raised[expr->id] = std::max(raised[expr->id], step);
      const SizeRange& range = program.sizes[expr->id];
      possible = possible && range.max / step * step >= std::max<int64_t>(range.min, 1);
    });
    if (!possible) return false;
  }
  size_multiples = raised;
  return true;
}

}  // namespace tilewright::planning
