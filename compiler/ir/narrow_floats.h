// The OCP formats of 8 and 4 bits.
#pragma once

#include "runtime/plan/element_type.h"

namespace tilewright::ir {

struct NarrowFormat {
  int bits;
  int fraction_bits;
  int least_exponent;  // Of a normal number.
  float largest;       // Stores saturate here.
  int largest_code;    // The codes above it are NaN, but for the infinity of `f8e5m2`.
  int code_for_nan;    // `f4e2m1` has no NaN, and takes 0.

  constexpr int sign_bit() const { return 1 << (bits - 1); }
};

constexpr NarrowFormat format_of(ElementType type) {
  if (type == ElementType::F8E4M3) return {8, 3, -6, 448, 0x7E, 0x7F};
  if (type == ElementType::F8E5M2) return {8, 2, -14, 57344, 0x7B, 0x7F};
  return {4, 1, 0, 6, 0x7, 0};
}

constexpr bool is_fp8(ElementType type) { return is_narrow_float(type) && !is_packed(type); }

// Whether it is computed in `f32`, and rounded when it is stored.
constexpr bool is_short_float(ElementType type) { return is_half(type) || is_narrow_float(type); }

}  // namespace tilewright::ir
