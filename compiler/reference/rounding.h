// Conversions between f64 and the element types, as the language's casts define them.
#pragma once

#include <bit>
#include <cstdint>

#include "runtime/plan/element_type.h"

namespace tilewright::reference {

inline double from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline double from_f16(uint16_t bits) {
  const uint64_t sign = uint64_t{bits} >> 15 << 63;
  const uint64_t magnitude = bits & 0x7FFF;
  if (magnitude < 0x400) return (sign ? -0x1p-24 : 0x1p-24) * static_cast<double>(magnitude);
  const uint64_t exponent_bias = magnitude < 0x7C00 ? 1023 - 15 : 2047 - 31;
  return std::bit_cast<double>(sign | ((magnitude << 42) + (exponent_bias << 52)));
}

// From the code of an 8-bit or a 4-bit float.
double from_narrow(ElementType type, uint8_t code);

// Each rounds once, to nearest even.
uint16_t to_f16(double value);
uint16_t to_bf16(double value);
uint8_t to_narrow(ElementType type, double value);  // It saturates.
double round_to_tf32(double value);
double round_to(ElementType float_type, double value);

// To an integer or boolean type. A float is truncated, and NaN gives the integer 0.
int64_t saturate(ElementType type, int64_t value);
int64_t truncate(ElementType type, double value);

}  // namespace tilewright::reference
