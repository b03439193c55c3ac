// A reference value, and how far from it a correct kernel's may be. docs/language.md gives the rules.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <span>

#include "compiler/ir/expr.h"

namespace tilewright::reference {

struct Estimate {
  union {
    double real;
    int64_t integer;  // Also a boolean.
  };
  // 0 for an exact value, as NaN and the infinities are unless open. Infinite where anything may come out.
  double error;

  bool is_exact() const { return error == 0; }
  bool is_open() const { return error == INFINITY; }
};

inline Estimate real_estimate(double value, double error = 0) { return {.real = value, .error = error}; }
inline Estimate integer_estimate(int64_t value, double error = 0) { return {.integer = value, .error = error}; }

inline Estimate opened(Estimate estimate) {
  estimate.error = INFINITY;
  return estimate;
}

// The relative error of one rounding. For F64 it counts the reference's own rounding too.
constexpr double roundoff(ElementType type) {
  switch (type) {
    case ElementType::F16: return 0x1p-11;
    case ElementType::BF16: return 0x1p-8;
    case ElementType::F32: return 0x1p-24;
    default: return 0x1p-52;
  }
}

// Of F32 and F64.
constexpr double largest(ElementType type) { return type == ElementType::F32 ? FLT_MAX : DBL_MAX; }
constexpr double smallest_normal(ElementType type) { return type == ElementType::F32 ? FLT_MIN : DBL_MIN; }

// `type` is that of the operands. A comparison's result is a boolean.
Estimate apply_to_reals(ir::Op op, ElementType type, Estimate a, Estimate b);
Estimate apply_to_real(ir::Op op, ElementType type, Estimate a);
Estimate apply_to_integers(ir::Op op, Estimate a, Estimate b);
Estimate apply_to_integer(ir::Op op, Estimate a);

inline Estimate apply(ir::Op op, ElementType type, Estimate a, Estimate b) {
  return is_float(type) ? apply_to_reals(op, type, a, b) : apply_to_integers(op, a, b);
}

// One estimate for each of several lanes, or one for all.
struct Run {
  const Estimate* values = nullptr;
  size_t stride = 1;

  static Run uniform(const Estimate& value) { return {&value, 0}; }
  bool is_uniform() const { return stride == 0; }
  const Estimate& operator[](size_t lane) const { return values[lane * stride]; }
};

void apply_to_reals(ir::Op op, ElementType type, Run a, Run b, std::span<Estimate> results);
void apply_to_integers(ir::Op op, Run a, Run b, std::span<Estimate> results);

// From the value type `from` to any element type.
Estimate convert(Estimate value, ElementType from, ElementType to);

// `chosen`, where a kernel may as well have chosen `other`.
inline Estimate either(ElementType type, Estimate chosen, Estimate other) {
  double distance = 0;
  if (!is_float(type)) {
    distance = std::abs(static_cast<double>(static_cast<__int128>(chosen.integer) - other.integer));
    if (distance > 0x1p52) distance = INFINITY;
  } else if (std::isnan(chosen.real) || std::isnan(other.real)) {
    distance = std::isnan(chosen.real) == std::isnan(other.real) ? 0 : INFINITY;
  } else if (chosen.real != other.real) {
    distance = std::abs(chosen.real - other.real) * (1 + DBL_EPSILON);
  }
  chosen.error = std::max(chosen.error, distance + other.error);
  return chosen;
}

// The least and the greatest value that an integer may have.
int64_t lowest_integer(Estimate value);
int64_t highest_integer(Estimate value);

}  // namespace tilewright::reference
