// Between DLPack's types and devices and ours.
#pragma once

#include <string>

#include "runtime/include/tilewright/tilewright.h"
#include "runtime/launch/device.h"
#include "runtime/plan/operand.h"

namespace tilewright::runtime {

// A 4-bit type is given as unsigned bytes.
constexpr DLDataType dl_type_of(ElementType type) {
  constexpr uint8_t kCodes[] = {kDLFloat, kDLBfloat, kDLFloat,   kDLFloat, kDLInt, kDLUInt,
                                kDLInt,   kDLInt,    TW_DL_BOOL, kDLUInt,  kDLUInt};
  return {kCodes[static_cast<int>(type)], static_cast<uint8_t>(8 * unit_bytes(type)), 1};
}

enum class TypeMatch { None, AsBytes, Exact };

// Bytes can carry 4-bit pairs, and the bools of libraries that predate kDLBool.
constexpr TypeMatch match_type(DLDataType given, ElementType wanted) {
  const DLDataType exact = dl_type_of(wanted);
  if (given.bits != exact.bits || given.lanes != 1) return TypeMatch::None;
  if (is_packed(wanted)) return given.code == kDLUInt || given.code == kDLInt ? TypeMatch::AsBytes : TypeMatch::None;
  if (given.code == exact.code) return TypeMatch::Exact;
  return wanted == ElementType::Bool && given.code == kDLUInt ? TypeMatch::AsBytes : TypeMatch::None;
}

constexpr bool is_left_out(const DLTensor& argument) { return argument.dtype.bits == 0 && !argument.data; }

// A GPU's ordinal, or kHost.
int ordinal_of(DLDevice device, std::string_view owner);

std::string describe(DLDataType type);
std::string describe_ordinal(int ordinal);

// Throws unless `argument` holds a number that the parameter's type can.
plan::Operand read_scalar(const DLTensor& argument, const plan::Parameter& parameter, std::string_view operator_name);

}  // namespace tilewright::runtime
