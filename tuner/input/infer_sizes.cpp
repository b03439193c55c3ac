#include "tuner/input/infer_sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"

namespace tilewright::tuner {
namespace {

// One dimension of a given tensor.
struct Equation {
  const ir::Tensor* tensor;
  size_t axis;
  int64_t extent;

  bool is_halved() const { return is_packed(tensor->type) && axis + 1 == tensor->shape.size(); }
  int64_t evaluate(const ir::Operator& op, const SizePoint& point) const {
    const int64_t elements = ir::evaluate_size(op, tensor->shape[axis], point);
    return is_halved() ? (elements + 1) / 2 : elements;
  }
  std::set<int> sizes() const {
    std::set<int> used;
    ir::for_each_node(tensor->shape[axis], [&](const ir::Expr& node) {
      if (node->op == ir::Op::Size) used.insert(node->id);
    });
    return used;
  }
  // `k` says more than `2 * k`, and that more than `k / 128`, which many sizes satisfy.
  int vagueness() const {
    const ir::Expr& dimension = tensor->shape[axis];
    if (ir::any_node(dimension, [](const ir::Expr& node) { return node->op == ir::Op::Div; })) return 3;
    if (is_halved()) return 2;
    return dimension->op == ir::Op::Size ? 0 : 1;
  }
};

// The least value of size `unknown` that reaches the equation's extent, by bisection.
int64_t solve(const ir::Operator& op, const Equation& equation, SizePoint point, int unknown) {
  const int64_t wanted = equation.is_halved() ? 2 * equation.extent : equation.extent;
  const auto extent_at = [&](int64_t value) {
    point[unknown] = value;
    return ir::evaluate_size(op, equation.tensor->shape[equation.axis], point);
  };
  int64_t low = 0;
  int64_t high = 1;
  const int64_t sign = extent_at(1 << 16) >= extent_at(0) ? 1 : -1;
  while (high < plan::kMaxExtent && sign * extent_at(high) < sign * wanted) high *= 2;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (sign * extent_at(middle) < sign * wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

void infer_sizes(const ir::Operator& op, const GivenTensors& tensors, SizeBindings& bindings) {
  std::vector<Equation> equations;
  for (const auto& [parameter, tensor] : tensors) {
    for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
      equations.push_back({&op.tensors[parameter], axis, tensor.shape()[axis]});
    }
  }
  std::ranges::sort(equations, {}, [](const Equation& e) { return std::tuple(e.vagueness(), e.tensor, e.axis); });

  SizePoint point(op.sizes.size());
  for (size_t i = 0; i < point.size(); ++i) {
    if (bindings.contains(op.sizes[i])) point[i] = bindings[op.sizes[i]].max;
  }
  const auto unknowns = [&](const Equation& equation) {
    std::set<int> sizes = equation.sizes();
    std::erase_if(sizes, [&](int size) { return bindings.contains(op.sizes[size]); });
    return sizes;
  };
  const auto is_solvable = [&](const Equation& equation) { return unknowns(equation).size() == 1; };
  for (auto next = equations.begin(); (next = std::ranges::find_if(equations, is_solvable)) != equations.end();) {
    const int size = *unknowns(*next).begin();
    point[size] = solve(op, *next, point, size);
    bindings[op.sizes[size]] = {point[size], point[size]};
  }

  for (const Equation& equation : equations) {
    if (!unknowns(equation).empty()) continue;
    std::vector<std::string> values;
    for (int size : equation.sizes()) {
      const char* is = bindings[op.sizes[size]].is_fixed() ? "is" : "is at most";
      values.push_back(fmt::format(", and {} {} {}", op.sizes[size], is, point[size]));
    }
    if (equation.evaluate(op, point) == equation.extent) continue;
    throw UserError(fmt::format("--in: axis {} of '{}' has length {}, but must have {}: its dimension is {}{}{}",
                                equation.axis, equation.tensor->name, equation.extent, equation.evaluate(op, point),
                                ir::to_string(op, equation.tensor->shape[equation.axis]),
                                equation.is_halved() ? ", at two elements a byte" : "", fmt::join(values, "")));
  }
}

}  // namespace tilewright::tuner
