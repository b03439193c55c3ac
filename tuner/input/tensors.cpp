#include "tuner/input/tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "tuner/common/text.h"
#include "tuner/input/npy.h"

namespace tilewright::tuner {
namespace {

using reference::HostTensor;

bool is_input(ir::Role role) { return role != ir::Role::Output && role != ir::Role::Let; }

int parameter_named(const ir::Operator& op, const std::string& name, std::string_view option,
                    bool (*has_role)(ir::Role)) {
  const auto found = std::ranges::find(op.tensors, name, &ir::Tensor::name);
  if (found != op.tensors.end() && has_role(found->role)) return static_cast<int>(found - op.tensors.begin());
  std::vector<std::string> choices;
  for (const ir::Tensor& tensor : op.tensors) {
    if (has_role(tensor.role)) choices.push_back(tensor.name);
  }
  throw UserError(
      fmt::format("{}: {} takes no '{}' here; choose from {}", option, op.name, name, fmt::join(choices, ", ")));
}

std::map<int, std::string> by_parameter(const ir::Operator& op, const std::vector<std::string>& items,
                                        std::string_view option, bool (*has_role)(ir::Role)) {
  std::map<int, std::string> values;
  for (const std::string& item : items) {
    const auto [name, value] = parse_assignment(item, option, "x=x.npy");
    if (!values.emplace(parameter_named(op, name, option, has_role), value).second) {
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

bool is_kept_as_bytes(ElementType type) { return is_packed(type) || is_narrow_float(type); }

HostTensor with_same_bytes(const HostTensor& tensor, ElementType type, std::vector<int64_t> shape) {
  HostTensor result(type, std::move(shape));
  std::copy_n(tensor.data(), result.byte_count(), result.data());
  return result;
}

// Its first elements along each axis.
HostTensor corner_of(const HostTensor& tensor, const std::vector<int64_t>& shape) {
  if (tensor.shape() == shape) return tensor;
  HostTensor corner(tensor.type(), shape);
  const int64_t bytes = unit_bytes(tensor.type());
  for (int64_t first = 0; first < corner.element_count(); first += shape.back()) {
    int64_t source = 0;
    for (int64_t axis = std::ssize(shape), rest = first, stride = 1; axis-- > 0; rest /= shape[axis]) {
      source += rest % shape[axis] * stride;
      stride *= tensor.shape()[axis];
    }
    std::copy_n(tensor.data() + source * bytes, shape.back() * bytes, corner.data() + first * bytes);
  }
  return corner;
}

// Absent where `text` is no value of `type`.
HostTensor parse_scalar(ElementType type, std::string text) {
  HostTensor scalar(type, {});
  if (text.starts_with('+')) text.erase(0, 1);
  if (is_float(type)) {
    const std::optional<double> real = number_in<double>(text);
    if (!real) return {};
    scalar.set_real(0, *real);
    return scalar;
  }
  std::optional<int64_t> integer = number_in<int64_t>(text);
  if (type == ElementType::Bool && (text == "true" || text == "True")) integer = 1;
  if (type == ElementType::Bool && (text == "false" || text == "False")) integer = 0;
  if (!integer) return {};
  scalar.set_integer(0, *integer);
  return scalar.integer_at(0) == *integer ? scalar : HostTensor();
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
  const bool as_bytes = is_kept_as_bytes(parameter.type);
  if (tensor.type() != wanted && !(as_bytes && tensor.type() == ElementType::I8)) {
    if (is_narrow_float(parameter.type)) {
      throw UserError(fmt::format(
          "{}: it holds {}, but '{}' is {}, whose bytes are read from uint8; round it to that type and save its "
          "view as uint8, or choose another --type",
          value, numpy_name(tensor.type()), parameter.name, name_of(parameter.type)));
    }
    throw UserError(
        fmt::format("{0}: it holds {1}, but '{2}' is {3}, which is read from {4}; convert it with "
                    "astype('{4}'), or choose another --type",
                    value, numpy_name(tensor.type()), parameter.name, name_of(parameter.type), numpy_name(wanted)));
  }
  if (tensor.shape().size() != parameter.shape.size()) {
    throw UserError(fmt::format("{}: its shape is [{}], but '{}' has rank {}; reshape it", value,
                                fmt::join(tensor.shape(), ", "), parameter.name, parameter.shape.size()));
  }
  if (is_packed(parameter.type)) return tensor;
  return as_bytes ? with_same_bytes(tensor, parameter.type, tensor.shape()) : converted(tensor, parameter.type);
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

int input_named(const ir::Operator& op, const std::string& name, std::string_view option) {
  return parameter_named(op, name, option, is_input);
}

std::map<int, std::string> output_paths(const ir::Operator& op, const std::vector<std::string>& items) {
  return by_parameter(op, items, "--out", ir::is_written);
}

GivenTensors tensors_at(const ir::Operator& op, const GivenTensors& tensors, const SizePoint& point) {
  GivenTensors fitting;
  for (const auto& [parameter, tensor] : tensors) {
    const ElementType type = op.tensors[parameter].type;
    const std::vector<int64_t> shape = ir::shape_at(op, parameter, point);
    if (!std::ranges::equal(tensor.shape(), stored_shape(type, shape), std::greater_equal())) continue;
    const HostTensor corner = corner_of(tensor, stored_shape(type, shape));
    fitting[parameter] = is_packed(type) ? with_same_bytes(corner, type, shape) : corner;
  }
  return fitting;
}

void write_tensor(const std::string& path, const HostTensor& tensor) {
  const ElementType type = npy_type(tensor.type());
  write_npy(path, is_kept_as_bytes(tensor.type())
                      ? with_same_bytes(tensor, type, stored_shape(tensor.type(), tensor.shape()))
                      : converted(tensor, type));
}

}  // namespace tilewright::tuner
