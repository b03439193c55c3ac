#include "tuner/input/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "tuner/input/npy.h"
#include "tuner/input/text.h"

namespace tilewright::tuner {
namespace {

using reference::HostTensor;

bool is_input(ir::Role role) { return role != ir::Role::Output && role != ir::Role::Let; }
bool is_output(ir::Role role) { return role == ir::Role::Output || role == ir::Role::InOut; }

std::map<int, std::string> by_parameter(const ir::Operator& op, const std::vector<std::string>& items,
                                        std::string_view option, bool (*has_role)(ir::Role)) {
  std::map<int, std::string> values;
  for (const std::string& item : items) {
    const auto [name, value] = parse_assignment(item, option, "x=x.npy");
    const auto found = std::ranges::find(op.tensors, name, &ir::Tensor::name);
    if (found == op.tensors.end() || !has_role(found->role)) {
      std::vector<std::string> choices;
      for (const ir::Tensor& tensor : op.tensors) {
        if (has_role(tensor.role)) choices.push_back(tensor.name);
      }
      throw UserError(
          fmt::format("{}: {} takes no '{}' here; choose from {}", option, op.name, name, fmt::join(choices, ", ")));
    }
    if (!values.emplace(found - op.tensors.begin(), value).second) {
      throw UserError(fmt::format("{}: '{}' is given twice; keep one of them", option, name));
    }
  }
  return values;
}

HostTensor converted(const HostTensor& tensor, ElementType type) {
  if (tensor.type() == type) return tensor;
  HostTensor result(type, tensor.shape());
  for (int64_t i = 0; i < tensor.element_count(); ++i) result.set_real(i, tensor.real_at(i));
  return result;
}

HostTensor with_same_bytes(const HostTensor& tensor, ElementType type, std::vector<int64_t> shape) {
  HostTensor result(type, std::move(shape));
  std::copy_n(tensor.data(), result.byte_count(), result.data());
  return result;
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

// Absent where `text` is no value of `type`.
HostTensor parse_scalar(ElementType type, std::string text) {
  HostTensor scalar(type, {});
  if (double real = 0; is_float(type)) {
    if (!parse_number(text, real)) return {};
    scalar.set_real(0, real);
    return scalar;
  }
  if (type == ElementType::Bool && (text == "true" || text == "True")) text = "1";
  if (type == ElementType::Bool && (text == "false" || text == "False")) text = "0";
  int64_t integer = 0;
  if (!parse_number(text, integer)) return {};
  scalar.set_integer(0, integer);
  return scalar.integer_at(0) == integer ? scalar : HostTensor();
}

HostTensor read_parameter(const ir::Tensor& parameter, const std::string& value) {
  if (parameter.shape.empty()) {
    if (HostTensor scalar = parse_scalar(parameter.type, value); scalar.is_present()) return scalar;
    if (parameter.role == ir::Role::Scalar && !value.ends_with(".npy")) {
      throw UserError(fmt::format("--in: '{0}' is a scalar of type {1}, which cannot hold '{2}'; write it as in {0}=1",
                                  parameter.name, name_of(parameter.type), value));
    }
  }
  const HostTensor tensor = read_npy(value);
  const ElementType wanted = npy_type(parameter.type);
  const bool packed = is_packed(parameter.type);
  if (tensor.type() != wanted && !(packed && tensor.type() == ElementType::I8)) {
    throw UserError(
        fmt::format("{0}: it holds {1}, but '{2}' is {3}, which is read from {4}; convert it with "
                    "astype('{4}'), or choose another --type",
                    value, numpy_name(tensor.type()), parameter.name, name_of(parameter.type), numpy_name(wanted)));
  }
  if (tensor.shape().size() != parameter.shape.size()) {
    throw UserError(fmt::format("{}: its shape is [{}], but '{}' has rank {}; reshape it", value,
                                fmt::join(tensor.shape(), ", "), parameter.name, parameter.shape.size()));
  }
  return packed ? tensor : converted(tensor, parameter.type);
}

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

std::vector<int64_t> stored_shape(ElementType type, std::vector<int64_t> shape) {
  if (is_packed(type) && !shape.empty()) shape.back() = (shape.back() + 1) / 2;
  return shape;
}

GivenTensors read_inputs(const ir::Operator& op, const std::vector<std::string>& items) {
  GivenTensors tensors;
  for (const auto& [parameter, value] : by_parameter(op, items, "--in", is_input)) {
    tensors[parameter] = read_parameter(op.tensors[parameter], value);
  }
  return tensors;
}

std::map<int, std::string> output_paths(const ir::Operator& op, const std::vector<std::string>& items) {
  return by_parameter(op, items, "--out", is_output);
}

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
      if (!bindings[op.sizes[size]].is_fixed()) {
        throw UserError(
            fmt::format("--in gives '{0}', which fixes the size {1}; give {1} one value, or leave '{0}' out",
                        equation.tensor->name, op.sizes[size]));
      }
      values.push_back(fmt::format(", and {} is {}", op.sizes[size], point[size]));
    }
    if (equation.evaluate(op, point) == equation.extent) continue;
    throw UserError(fmt::format("--in: axis {} of '{}' has length {}, but must have {}: its dimension is {}{}{}",
                                equation.axis, equation.tensor->name, equation.extent, equation.evaluate(op, point),
                                ir::to_string(op, equation.tensor->shape[equation.axis]),
                                equation.is_halved() ? ", at two elements a byte" : "", fmt::join(values, "")));
  }
}

GivenTensors tensors_at(const ir::Operator& op, const GivenTensors& tensors, const SizePoint& point) {
  GivenTensors fitting;
  for (const auto& [parameter, tensor] : tensors) {
    const ElementType type = op.tensors[parameter].type;
    const std::vector<int64_t> shape = ir::shape_at(op, parameter, point);
    if (tensor.shape() != stored_shape(type, shape)) continue;
    fitting[parameter] = is_packed(type) ? with_same_bytes(tensor, type, shape) : tensor;
  }
  return fitting;
}

void write_tensor(const std::string& path, const HostTensor& tensor) {
  const ElementType type = npy_type(tensor.type());
  write_npy(path, is_packed(tensor.type()) ? with_same_bytes(tensor, type, stored_shape(tensor.type(), tensor.shape()))
                                           : converted(tensor, type));
}

}  // namespace tilewright::tuner
