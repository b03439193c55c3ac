// Between DLPack's types and devices and ours.
#pragma once

#include <string>

#include "runtime/include/tilewright/tilewright.h"
#include "runtime/launch/device.h"
#include "runtime/plan/operand.h"

namespace tilewright::runtime {

// Of one addressable unit. A 4-bit integer type is given as unsigned bytes.
constexpr DLDataType dl_type_of(ElementType type) {
  const auto bits = static_cast<uint8_t>(8 * unit_bytes(type));
  switch (type) {
    case ElementType::BF16: return {kDLBfloat, bits, 1};
    case ElementType::F8E4M3: return {TW_DL_F8E4M3, bits, 1};
    case ElementType::F8E5M2: return {TW_DL_F8E5M2, bits, 1};
    case ElementType::F4E2M1: return {TW_DL_F4E2M1, 4, 2};
    case ElementType::Bool: return {TW_DL_BOOL, bits, 1};
    case ElementType::I8:
    case ElementType::I16:
    case ElementType::I32:
    case ElementType::I64: return {kDLInt, bits, 1};
    default: return {static_cast<uint8_t>(is_float(type) ? kDLFloat : kDLUInt), bits, 1};
  }
}

enum class TypeMatch { None, AsBytes, Exact };

// Bytes can carry 4-bit pairs, narrow floats, and the bools of libraries that predate kDLBool.
constexpr TypeMatch match_type(DLDataType given, ElementType wanted) {
  const bool is_byte = given.bits == 8 && given.lanes == 1 && (given.code == kDLUInt || given.code == kDLInt);
  if (is_byte && (is_packed(wanted) || is_narrow_float(wanted))) return TypeMatch::AsBytes;
  if (is_byte && wanted == ElementType::Bool && given.code == kDLUInt) return TypeMatch::AsBytes;
  const DLDataType exact = dl_type_of(wanted);
  const bool is_exact = given.code == exact.code && given.bits == exact.bits && given.lanes == exact.lanes;
  return is_exact ? TypeMatch::Exact : TypeMatch::None;
}

constexpr bool is_left_out(const DLTensor& argument) { return argument.dtype.bits == 0 && !argument.data; }

// A GPU's ordinal, or kHost.
int ordinal_of(DLDevice device, std::string_view owner);

std::string describe(DLDataType type);
std::string describe_ordinal(int ordinal);

// Throws unless `argument` holds a number that the parameter's type can.
plan::Operand read_scalar(const DLTensor& argument, const plan::Parameter& parameter, std::string_view operator_name);

}  // namespace tilewright::runtime
