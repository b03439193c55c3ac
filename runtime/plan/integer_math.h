// The integer arithmetic of the language and of formulas, where it differs from C++.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "runtime/plan/element_type.h"

namespace tilewright::plan {

constexpr int64_t wrapping_add(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + static_cast<uint64_t>(b); }
constexpr int64_t wrapping_sub(int64_t a, int64_t b) { return static_cast<uint64_t>(a) - static_cast<uint64_t>(b); }
constexpr int64_t wrapping_mul(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * static_cast<uint64_t>(b); }

constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b > 0 && (b & (b - 1)) == 0) return a >> std::countr_zero(static_cast<uint64_t>(b));
  if (b == 0 || b == -1) return wrapping_mul(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

constexpr int64_t floor_mod(int64_t a, int64_t b) {
  return b == 0 ? 0 : wrapping_sub(a, wrapping_mul(floor_div(a, b), b));
}

// The lowest and the highest value of an integer or boolean type.
constexpr std::pair<int64_t, int64_t> integer_limits(ElementType type) {
  switch (type) {
    case ElementType::Bool: return {0, 1};
    case ElementType::I4: return {-8, 7};
    case ElementType::U4: return {0, 15};
    case ElementType::I8: return {INT8_MIN, INT8_MAX};
    case ElementType::U8: return {0, UINT8_MAX};
    case ElementType::I16: return {INT16_MIN, INT16_MAX};
    case ElementType::U16: return {0, UINT16_MAX};
    case ElementType::U32: return {0, UINT32_MAX};
    case ElementType::I32: return {INT32_MIN, INT32_MAX};
    default: return {INT64_MIN, INT64_MAX};
  }
}

}  // namespace tilewright::plan
