// Running error analysis: each operation passes on its operands' errors, and adds its own.
#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/error.h"
#include "compiler/reference/estimate.h"
#include "compiler/reference/rounding.h"

namespace tilewright::reference {
namespace {

using ir::Op;
using std::abs;

double floor_mod(double a, double b) {
  const double remainder = std::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// These are inlined so that a loop over lanes keeps only its own operation's cases.
[[gnu::always_inline]] inline double compute(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return floor_mod(a, b);
    case Op::Min: return std::isnan(b) ? b : std::min(a, b);
    case Op::Max: return std::isnan(b) ? b : std::max(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Floor: return std::floor(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Erf: return std::erf(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Log2: return std::log2(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Tf32: return round_to_tf32(a);
    default: throw InternalError("the reference met an operation that floats do not have");
  }
}

// The ends of a value's range, and zero if that is inside it: operations are monotonic between these.
std::array<double, 3> turning_points(Estimate x) {
  if (x.is_exact()) return {x.real, x.real, x.real};
  return {x.real - x.error, x.real + x.error, abs(x.real) <= x.error ? 0 : x.real};
}

// How far the operands' errors can move `result`.
[[gnu::always_inline]] inline double inherited_error(Op op, Estimate a, Estimate b, double result) {
  if (a.is_exact() && b.is_exact()) return 0;
  if (std::isfinite(result)) {
    switch (op) {
      case Op::Add:
      case Op::Sub: return a.error + b.error;
      case Op::Mul: return abs(a.real) * b.error + abs(b.real) * a.error + a.error * b.error;
      case Op::Mod: return a.error + (b.is_exact() ? 0 : (abs(a.real / b.real) + 1) * b.error);
      case Op::Sin:
      case Op::Cos: return a.error;
      default: break;
    }
  }
  // A negative base has a power only where the exponent is an integer.
  if (op == Op::Pow && !b.is_exact() && a.real < a.error) return INFINITY;
  const std::array xs = turning_points(a);
  const std::array ys = turning_points(b);
  const auto point_count = [](Estimate x) { return x.is_exact() ? 1 : abs(x.real) <= x.error ? 3 : 2; };
  Estimate range = real_estimate(result);
  for (int i = 0; i < point_count(a); ++i) {
    for (int j = 0; j < point_count(b); ++j) {
      range = either(ElementType::F64, range, real_estimate(compute(op, xs[i], ys[j])));
    }
  }
  return range.error;
}

// What the operation itself may add, in roundoffs. All three numbers are finite.
[[gnu::always_inline]] inline double own_roundoffs(Op op, double a, double b, double result) {
  switch (op) {
    case Op::Add:
    case Op::Sub: return 2 * (abs(a) + abs(b));  // Whatever the order of a chain of them.
    case Op::Mul: return 2 * abs(result);
    case Op::Mod: return 8 * (abs(a) + abs(result));
    case Op::Div:
    case Op::Sqrt:
    case Op::Log1p:
    case Op::Expm1:
    case Op::Rsqrt: return 8 * abs(result);
    case Op::Exp2:
    case Op::Exp: return result == 0 ? 0 : (8 + 4 * abs(a)) * result;
    case Op::Pow: return result == 0 || a == 0 ? 0 : (16 + abs(b) * (16 + 8 * abs(std::log(abs(a))))) * abs(result);
    case Op::Log2:
    case Op::Log: return 16 + 8 * abs(result);
    case Op::Sin:
    case Op::Cos: return 16 + 4 * abs(a);
    case Op::Tanh:
    case Op::Sigmoid:
    case Op::Erf: return 16;
    default: return 0;
  }
}

bool is_exact_product(ElementType type, double a, double b, double product) {
  return type == ElementType::F32 ? static_cast<float>(product) == product : std::fma(a, b, -product) == 0;
}

[[gnu::always_inline]] inline Estimate compare(Op op, Estimate a, Estimate b) {
  const bool is_certain =
      (a.is_exact() && b.is_exact()) || (!a.is_open() && !b.is_open() && !(abs(a.real - b.real) <= a.error + b.error));
  return integer_estimate(compute(op, a.real, b.real) != 0, is_certain ? 0 : 1);
}

[[gnu::always_inline]] inline Estimate estimate_of(Op op, ElementType type, Estimate a, Estimate b) {
  const double result = compute(op, a.real, b.real);
  if (a.is_open() || b.is_open()) return real_estimate(result, INFINITY);
  double error = inherited_error(op, a, b, result);
  if (!std::isfinite(a.real) || !std::isfinite(b.real)) return real_estimate(result, error);
  // An overflow that a fused or reordered operation may avoid.
  if (!std::isfinite(result)) return real_estimate(result, op <= Op::Mul ? INFINITY : error);
  const bool grows = op == Op::Exp || op == Op::Exp2 || op == Op::Expm1;
  if (grows && result > largest(type) && compute(op, a.real - a.error, 0) > 2 * largest(type))
    return real_estimate(INFINITY);

  const bool is_exact = op == Op::Mul && error == 0 && is_exact_product(type, a.real, b.real, result);
  const double roundoffs = is_exact ? 0 : own_roundoffs(op, a.real, b.real, result);
  // A kernel may flush a subnormal result to zero.
  if (roundoffs > 0) error += roundoffs * roundoff(type) + smallest_normal(type);
  if (op == Op::Mod && error > 0 && std::min(abs(result), abs(b.real - result)) <= error) {
    error = abs(b.real) <= b.error ? INFINITY : error + abs(b.real);
  }
  // Either zero may come out, and a later division tells them apart.
  const bool mixes_zeros = a.real == 0 && b.real == 0 && std::signbit(a.real) != std::signbit(b.real);
  if ((op == Op::Min || op == Op::Max) && mixes_zeros) error += DBL_MIN;
  return real_estimate(result, abs(result) + error <= largest(type) ? error : INFINITY);
}

[[gnu::always_inline]] inline Estimate binary_estimate(Op op, ElementType type, Estimate a, Estimate b) {
  // The commonest case by far, kept short.
  if (op == Op::Mul && type == ElementType::F32 && a.error + b.error == 0) {
    const double product = a.real * b.real;
    if (is_exact_product(type, a.real, b.real, product)) return real_estimate(product);
  }
  return ir::is_comparison(op) ? compare(op, a, b) : estimate_of(op, type, a, b);
}

template <Op kOp>
void apply_to_floats(Run a, Run b, std::span<Estimate> results) {
  for (size_t lane = 0; lane < results.size(); ++lane)
    results[lane] = binary_estimate(kOp, ElementType::F32, a[lane], b[lane]);
}

}  // namespace

Estimate apply_to_reals(Op op, ElementType type, Estimate a, Estimate b) { return binary_estimate(op, type, a, b); }

void apply_to_reals(Op op, ElementType type, Run a, Run b, std::span<Estimate> results) {
  if (type == ElementType::F32) {
    switch (op) {
      case Op::Add: return apply_to_floats<Op::Add>(a, b, results);
      case Op::Sub: return apply_to_floats<Op::Sub>(a, b, results);
      case Op::Mul: return apply_to_floats<Op::Mul>(a, b, results);
      case Op::Div: return apply_to_floats<Op::Div>(a, b, results);
      case Op::Max: return apply_to_floats<Op::Max>(a, b, results);
      case Op::Less: return apply_to_floats<Op::Less>(a, b, results);
      default: break;
    }
  }
  for (size_t lane = 0; lane < results.size(); ++lane) results[lane] = apply_to_reals(op, type, a[lane], b[lane]);
}

Estimate apply_to_real(Op op, ElementType type, Estimate a) {
  if (op == Op::Neg) return real_estimate(-a.real, a.error);
  if (op == Op::Abs) return real_estimate(abs(a.real), a.error);
  return estimate_of(op, type, a, real_estimate(0));
}

}  // namespace tilewright::reference
