// What each lane computes on its own.
#pragma once

#include "tests/emulator/builder.h"

namespace tilewright::emulator {

// As Halide defines them. Min and Max are for integers.
enum class Op { Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Shl, Shr, Less, LessEqual, Equal };

Value binary(Builder& builder, Op op, const Value& a, const Value& b);
Value binary(Builder& builder, Op op, const Value& a, uint64_t b);
Value select(Builder& builder, const Value& condition, const Value& a, const Value& b);
// Rounds to the nearest float. From a float to an integer it truncates and saturates, and takes NaN to 0.
Value convert(Builder& builder, const Value& value, Type type);
// The same bits as values of another type, lowest first.
Values reinterpret(Builder& builder, const Values& values, Type type);
// A function of the C library, of f32 or f64, by its name for f64.
std::optional<Value> library(Builder& builder, const std::string& name, const Values& arguments);

inline float from_f16(uint32_t bits) { return std::bit_cast<_Float16>(static_cast<uint16_t>(bits)); }
inline float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

}  // namespace tilewright::emulator
