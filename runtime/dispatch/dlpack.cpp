#include "runtime/dispatch/dlpack.h"

#include <cstring>
#include <optional>

#include "runtime/error.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::runtime {
namespace {

template <typename T>
T load(const DLTensor& scalar) {
  T value;
  std::memcpy(&value, static_cast<const char*>(scalar.data) + scalar.byte_offset, sizeof(T));
  return value;
}

std::optional<int64_t> load_integer(const DLTensor& scalar) {
  const bool is_signed = scalar.dtype.code == kDLInt;
  if (!is_signed && scalar.dtype.code != kDLUInt && scalar.dtype.code != TW_DL_BOOL) return std::nullopt;
  switch (scalar.dtype.bits) {
    case 8: return is_signed ? int64_t{load<int8_t>(scalar)} : int64_t{load<uint8_t>(scalar)};
    case 16: return is_signed ? int64_t{load<int16_t>(scalar)} : int64_t{load<uint16_t>(scalar)};
    case 32: return is_signed ? int64_t{load<int32_t>(scalar)} : int64_t{load<uint32_t>(scalar)};
    case 64: return is_signed || load<int64_t>(scalar) >= 0 ? std::optional(load<int64_t>(scalar)) : std::nullopt;
    default: return std::nullopt;
  }
}

bool holds(ElementType type, int64_t value) {
  const auto [lowest, highest] = plan::integer_limits(type);
  return is_float(type) || (value >= lowest && value <= highest);
}

}  // namespace

int ordinal_of(DLDevice device, std::string_view owner) {
  // Read as an integer: a later DLPack has values that this one's enumeration lacks.
  int type = 0;
  std::memcpy(&type, &device.device_type, sizeof(type));
  if (type == kDLCPU || type == kDLCUDAHost) return kHost;
  if ((type == kDLCUDA || type == kDLCUDAManaged) && device.device_id >= 0) return device.device_id;
  fail(Status::InvalidArgument, owner, " is on DLPack device (", type, ", ", device.device_id,
       "); only the CPU and CUDA devices are supported");
}

std::string describe(DLDataType type) {
  for (ElementType named : {ElementType::Bool, ElementType::F8E4M3, ElementType::F8E5M2, ElementType::F4E2M1}) {
    if (match_type(type, named) == TypeMatch::Exact) return std::string(name_of(named));
  }
  constexpr const char* kPrefixes[] = {"i", "u", "f", "handle", "bf", "complex"};
  const std::string name = type.code < std::size(kPrefixes) ? concat(kPrefixes[type.code], type.bits)
                                                            : concat("DLPack type ", type.code, "/", type.bits);
  return type.lanes == 1 ? name : concat(name, "x", type.lanes);
}

std::string describe_ordinal(int ordinal) { return ordinal == kHost ? "the CPU" : concat("GPU ", ordinal); }

plan::Operand read_scalar(const DLTensor& argument, const plan::Parameter& parameter, std::string_view operator_name) {
  if (argument.ndim != 0 || !argument.data || argument.dtype.lanes != 1 ||
      ordinal_of(argument.device, parameter.name) != kHost) {
    fail(Status::InvalidArgument, operator_name, ": ", parameter.name, " is a scalar; pass one number, on the CPU");
  }
  if (const std::optional<int64_t> value = load_integer(argument)) {
    if (holds(parameter.type, *value)) return plan::Operand::integer_scalar(*value);
    fail(Status::InvalidArgument, operator_name, ": ", parameter.name, " is ", *value, ", which does not fit ",
         name_of(parameter.type));
  }
  if (is_float(parameter.type) && argument.dtype.code == kDLFloat) {
    if (argument.dtype.bits == 32) return plan::Operand::real_scalar(load<float>(argument));
    if (argument.dtype.bits == 64) return plan::Operand::real_scalar(load<double>(argument));
  }
  fail(Status::InvalidArgument, operator_name, ": the scalar ", parameter.name, " is given as ",
       describe(argument.dtype), "; pass ", is_float(parameter.type) ? "a float or a double" : "an integer",
       " for its type, ", name_of(parameter.type));
}

}  // namespace tilewright::runtime
