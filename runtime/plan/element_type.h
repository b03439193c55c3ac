// The element types of tensors and scalars.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace tilewright {

enum class ElementType { F16, BF16, F32, F64, I8, U8, I32, I64, Bool, I4, U4, I16, U16, U32, F8E4M3, F8E5M2, F4E2M1 };

inline constexpr std::array<std::string_view, 17> kElementTypeNames = {
    "f16", "bf16", "f32", "f64", "i8",  "u8",     "i32",    "i64",   "bool",
    "i4",  "u4",   "i16", "u16", "u32", "f8e4m3", "f8e5m2", "f4e2m1"};

constexpr std::string_view name_of(ElementType type) { return kElementTypeNames[static_cast<size_t>(type)]; }

constexpr std::optional<ElementType> element_type_named(std::string_view name) {
  for (size_t i = 0; i < kElementTypeNames.size(); ++i) {
    if (kElementTypeNames[i] == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

constexpr int bits_of(ElementType type) {
  constexpr std::array kBits = {16, 16, 32, 64, 8, 8, 32, 64, 8, 4, 4, 16, 16, 32, 8, 8, 4};
  return kBits[static_cast<size_t>(type)];
}

// The bytes of one addressable unit: an element, or a pair of 4-bit elements.
constexpr int unit_bytes(ElementType type) { return (bits_of(type) + 7) / 8; }

constexpr bool is_narrow_float(ElementType type) { return type >= ElementType::F8E4M3; }
constexpr bool is_float(ElementType type) { return type <= ElementType::F64 || is_narrow_float(type); }
constexpr bool is_half(ElementType type) { return type <= ElementType::BF16; }
constexpr bool is_integer(ElementType type) { return !is_float(type) && type != ElementType::Bool; }
constexpr bool is_packed(ElementType type) { return bits_of(type) == 4; }

}  // namespace tilewright
