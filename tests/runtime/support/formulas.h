// Shorthand for writing formulas in tests.
#pragma once

#include "runtime/plan/formula.h"

namespace tilewright::plan {

inline Formula number(int64_t value) { return Formula::constant(value); }
inline Formula size(int index) { return Formula::leaf(Formula::Kind::Size, index); }
inline Formula stride(int parameter, int axis) { return Formula::leaf(Formula::Kind::Stride, parameter, axis); }
inline Formula address(int parameter) { return Formula::leaf(Formula::Kind::Address, parameter); }

inline Formula operator+(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Add, a, b); }
inline Formula operator-(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Subtract, a, b); }
inline Formula operator*(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Multiply, a, b); }
inline Formula operator/(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Divide, a, b); }
inline Formula operator%(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Modulo, a, b); }
inline Formula less(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Less, a, b); }
inline Formula equal(const Formula& a, const Formula& b) { return Formula::binary(Formula::Kind::Equal, a, b); }

}  // namespace tilewright::plan
