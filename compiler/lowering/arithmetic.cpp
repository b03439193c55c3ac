#include "compiler/lowering/arithmetic.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "compiler/error.h"
#include "compiler/lowering/bits.h"
#include "compiler/lowering/calls.h"
#include "compiler/planning/bounds.h"

namespace tilewright::lowering {
namespace {

using Halide::cast;
using Halide::reinterpret;
using Halide::select;
using hi::Call;
using ir::Op;

Expr strict(Call::IntrinsicOp op, const Expr& a, const Expr& b) {
  const bool compares = op == Call::strict_lt || op == Call::strict_le || op == Call::strict_eq;
  return Call::make(compares ? Halide::Bool() : a.type(), op, {a, b}, Call::PureIntrinsic);
}

Expr add(const Expr& a, const Expr& b) { return strict(Call::strict_add, a, b); }
Expr multiply(const Expr& a, const Expr& b) { return strict(Call::strict_mul, a, b); }
Expr less(const Expr& a, const Expr& b) { return strict(Call::strict_lt, a, b); }

Expr fused(const Expr& a, const Expr& b, const Expr& c) {
  return Call::make(a.type(), "llvm.fma.f" + std::to_string(a.type().bits()), {a, b, c}, Call::PureExtern);
}

Expr instruction(const std::string& name, const std::vector<Expr>& arguments) {
  return ptx(Instruction::Pure, Halide::Float(32), name + (arguments.size() == 1 ? " $0, $1;" : " $0, $1, $2;"),
             arguments);
}

Expr bits_of_float(const Expr& value) { return reinterpret(Halide::UInt(value.type().bits()), value); }
Expr sign_bit(Type type) { return hi::make_const(Halide::UInt(type.bits()), uint64_t{1} << (type.bits() - 1)); }
Expr magnitude(const Expr& value) { return reinterpret(value.type(), bits_of_float(value) & ~sign_bit(value.type())); }

// Of `factor * a`.
Expr quick_sigmoid(const Expr& a, float factor) {
  const Expr power = instruction("ex2.approx.ftz.f32", {multiply(a, -factor * std::numbers::log2e_v<float>)});
  return instruction("rcp.approx.ftz.f32", {add(1.0F, power)});
}

// Near zero the difference loses its digits, and the argument itself is exact enough.
Expr quick_tanh(const Expr& a) {
  const Expr size = ptx(Instruction::Pure, Halide::Float(32), "abs.f32 $0, $1;", {a});
  return select(less(size, 0x1p-7F), a, fused(quick_sigmoid(a, 2), 2.0F, -1.0F));
}

// 1 - 2^p(|a|), with the polynomial p of least greatest error: 10 ε. It falls all the way, so nothing is clamped.
Expr quick_erf(const Expr& a) {
  const Expr size = ptx(Instruction::Pure, Halide::Float(32), "abs.f32 $0, $1;", {a});
  Expr exponent = -0.00294415723F;
  for (float factor : {0.0295900404F, -0.148665622F, -0.918509364F, -1.62788904F})
    exponent = fused(exponent, size, factor);
  const Expr rest = fused(instruction("ex2.approx.ftz.f32", {multiply(exponent, size)}), -1.0F, 1.0F);
  return select(less(size, 0x1p-7F), multiply(a, 2 * std::numbers::inv_sqrtpi_v<float>),
                reinterpret<float>(bits_of_float(rest) | (bits_of_float(a) & sign_bit(a.type()))));
}

// The instructions are exact enough within one turn, except for the sine of a small angle.
Expr quick_wave(Op op, const Expr& a) {
  constexpr float kRoundsToWhole = 0x1.8p23F;
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr auto kHead = static_cast<float>(kTurn);
  const Expr turns = add(fused(a, static_cast<float>(1 / kTurn), kRoundsToWhole), -kRoundsToWhole);
  const Expr angle = fused(turns, static_cast<float>(kHead - kTurn), fused(turns, -kHead, a));
  if (op == Op::Cos) return instruction("cos.approx.f32", {angle});
  const Expr square = multiply(a, a);
  return select(less(square, 0x1p-10F), multiply(a, fused(square, -1.0F / 6, 1.0F)),
                instruction("sin.approx.f32", {angle}));
}

// As 2^(b log2 |a|), with the special cases of C's `pow`.
Expr quick_power(const Expr& a, const Expr& b) {
  const auto equals = [](const Expr& x, const Expr& y) { return strict(Call::strict_eq, x, y); };
  const auto is_whole = [&](const Expr& x) { return equals(instruction("cvt.rzi.f32.f32", {x}), x); };
  const Expr size = instruction("ex2.approx.f32", {multiply(b, instruction("lg2.approx.f32", {magnitude(a)}))});
  const Expr is_one = equals(b, 0.0F) || equals(a, 1.0F) || (equals(a, -1.0F) && is_whole(b));
  const Expr sign = select(is_whole(b) && !is_whole(multiply(b, 0.5F)), bits_of_float(a) & sign_bit(a.type()), 0);
  const Expr is_undefined = less(a, 0.0F) && less(float_constant(a.type(), -INFINITY), a) && !is_whole(b);
  return select(is_undefined, float_constant(a.type(), NAN),
                reinterpret<float>(bits_of_float(select(is_one, 1.0F, size)) | sign));
}

// The C library's expf would be called once a lane. This is 2^n * p(x - n ln 2), the power applied in two halves
// so that it overflows and underflows only where the result does.
Expr vector_exp(const Expr& a) {
  const Expr x = select(less(a, -104.0F), -104.0F, less(89.0F, a), 89.0F, is_not_a_number(a), 0.0F, a);
  const Expr n = Halide::floor(add(multiply(x, std::numbers::log2e_v<float>), 0.5F));
  const Expr rest = add(add(x, multiply(n, -0.693359375F)), multiply(n, 2.12194440e-4F));
  Expr sum = 1.0F / 5040;
  for (float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F, 1.0F}) sum = add(multiply(sum, rest), 1 / factorial);
  const Expr whole = cast<int>(n);
  const auto power = [](const Expr& exponent) { return reinterpret<float>((exponent + 127) * (1 << 23)); };
  return select(is_not_a_number(a), a, multiply(multiply(sum, power(whole / 2)), power(whole - whole / 2)));
}

// Rounds to odd, so that a second rounding to fewer bits gives what a single one would.
Expr to_float_for_half(const Expr& value) {
  if (value.type() != Halide::Float(64)) return cast<float>(value);
  const Expr nearest = cast<float>(value);
  const Expr back = cast<double>(nearest);
  const Expr truncated = bits_of_float(nearest) - cast<uint32_t>(less(magnitude(value), magnitude(back)));
  return select(less(value, back) || less(back, value), reinterpret<float>(truncated | 1), nearest);
}

}  // namespace

Type value_type(ElementType type) {
  if (type == ElementType::Bool) return Halide::Bool();
  return is_float(type) ? Halide::Float(bits_of(ir::value_type(type))) : Halide::Int(64);
}

Type stored_type(ElementType type, const Target& target) {
  // Halide's own conversion to bfloat can turn a NaN into a number.
  if (type == ElementType::BF16) return target.is_host() ? Halide::UInt(16) : Halide::BFloat(16);
  if (is_packed(type) || is_narrow_float(type)) return Halide::UInt(8);
  if (is_float(type)) return Halide::Float(bits_of(type));
  return planning::Interval::of_type(type).min < 0 ? Halide::Int(bits_of(type)) : Halide::UInt(bits_of(type));
}

Expr is_not_a_number(const Expr& value) { return !strict(Call::strict_eq, value, value); }

Expr float_constant(Type type, double value) {
  if (std::isfinite(value) && (value != 0 || !std::signbit(value))) return hi::make_const(type, value);
  // As bits, which the simplifier cannot mistake for another constant.
  const uint64_t bits =
      type.bits() == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
  return reinterpret(type, hi::make_const(Halide::UInt(type.bits()), bits));
}

Expr to_integer(const Expr& value, const Target& target) {
  if (target.is_host()) {
    return Call::make(Halide::Int(64), "llvm.fptosi.sat.i64.f" + std::to_string(value.type().bits()), {value},
                      Call::PureExtern);
  }
  const Expr limit = float_constant(value.type(), 0x1p63);
  const Expr beyond = select(less(hi::make_zero(value.type()), value), Halide::Int(64).max(), is_not_a_number(value),
                             hi::make_zero(Halide::Int(64)), Halide::Int(64).min());
  return select(less(magnitude(value), limit), cast<int64_t>(value), beyond);
}

Expr Arithmetic::library(const std::string& name, const std::vector<Expr>& arguments) const {
  const Type type = arguments[0].type();
  return Call::make(type, (target_.is_host() ? "" : "__nv_") + name + (type.bits() == 32 ? "f" : ""), arguments,
                    Call::PureExtern);
}

Expr Arithmetic::exp(const Expr& a) const {
  if (a.type().bits() == 32 && target_.is_host()) return vector_exp(a);
  if (a.type().bits() == 32 && approximate_ != Approximate::Nothing)
    return instruction("ex2.approx.ftz.f32", {multiply(a, std::numbers::log2e_v<float>)});
  return library("exp", {a});
}

Expr Arithmetic::unary(Op op, const Expr& a) const {
  const Expr one = hi::make_one(a.type());
  const bool approximate = approximate_ == Approximate::All && a.type().bits() == 32;
  switch (op) {
    case Op::Neg: return reinterpret(a.type(), bits_of_float(a) ^ sign_bit(a.type()));
    case Op::Abs: return magnitude(a);
    case Op::Floor: return library("floor", {a});
    case Op::Exp: return exp(a);
    case Op::Exp2:
      return approximate_ != Approximate::Nothing && a.type().bits() == 32 ? instruction("ex2.approx.ftz.f32", {a})
                                                                           : library("exp2", {a});
    case Op::Expm1: return library("expm1", {a});
    case Op::Log2: return library("log2", {a});
    case Op::Log1p: return library("log1p", {a});
    case Op::Round: return library("rint", {a});
    case Op::Tf32: return cast(a.type(), round_to_tf32(to_float_for_half(a)));
    case Op::Log: return library("log", {a});
    case Op::Sqrt: return approximate ? instruction("sqrt.approx.f32", {a}) : library("sqrt", {a});
    case Op::Rsqrt: return target_.is_host() ? binary(Op::Div, one, library("sqrt", {a})) : library("rsqrt", {a});
    case Op::Sin:
    case Op::Cos:
      if (approximate_ != Approximate::Nothing && a.type().bits() == 32) return quick_wave(op, a);
      return library(op == Op::Sin ? "sin" : "cos", {a});
    case Op::Tanh: return approximate ? quick_tanh(a) : library("tanh", {a});
    case Op::Erf: return approximate ? quick_erf(a) : library("erf", {a});
    case Op::Sigmoid: return approximate ? quick_sigmoid(a, 1) : binary(Op::Div, one, add(one, exp(unary(Op::Neg, a))));
    default: throw InternalError("not a float operation of one operand");
  }
}

Expr Arithmetic::binary(Op op, const Expr& a, const Expr& b) const {
  const bool is_gpu_float = !target_.is_host() && a.type().bits() == 32;
  const Expr zero = hi::make_zero(a.type());
  switch (op) {
    case Op::Add: return add(a, b);
    case Op::Sub: return strict(Call::strict_sub, a, b);
    case Op::Mul: return multiply(a, b);
    case Op::Div:
      return approximate_ == Approximate::All && is_gpu_float ? instruction("div.full.f32", {a, b})
                                                              : strict(Call::strict_div, a, b);
    case Op::Mod: {
      const Expr rest = library("fmod", {a, b});
      return select((less(rest, zero) && less(zero, b)) || (less(zero, rest) && less(b, zero)), add(rest, b), rest);
    }
    case Op::Min:
      return is_gpu_float ? instruction("min.NaN.f32", {a, b}) : select(less(a, b) || is_not_a_number(a), a, b);
    case Op::Max:
      return is_gpu_float ? instruction("max.NaN.f32", {a, b}) : select(less(b, a) || is_not_a_number(a), a, b);
    case Op::Pow:
      if (hi::as_const_float(b) == 2.0) return multiply(a, a);
      if (hi::as_const_float(b) == 3.0) return multiply(multiply(a, a), a);
      return approximate_ == Approximate::All && is_gpu_float ? quick_power(a, b) : library("pow", {a, b});
    case Op::Less: return less(a, b);
    // Halide's x86 back end takes a <= b for not a > b, even when strict.
    case Op::LessEqual:
      return target_.is_host() ? less(a, b) || strict(Call::strict_eq, a, b) : strict(Call::strict_le, a, b);
    case Op::Equal: return strict(Call::strict_eq, a, b);
    case Op::NotEqual: return !strict(Call::strict_eq, a, b);
    default: throw InternalError("not a float operation of two operands");
  }
}

Expr Arithmetic::multiply_add(const Expr& a, const Expr& b, const Expr& c) const {
  return target_.is_host() ? add(multiply(a, b), c) : fused(a, b, c);
}

Expr Arithmetic::accumulate(const Expr& total, const Expr& term) const {
  const auto fused_with = [&](const auto& self, const Expr& value) -> Expr {
    if (const Call* product = Call::as_intrinsic(value, {Call::strict_mul}))
      return fused(product->args[0], product->args[1], total);
    const auto* masked = value.as<hi::Select>();
    const Expr taken = masked && hi::is_const_zero(masked->false_value) ? self(self, masked->true_value) : Expr();
    return taken.defined() ? select(masked->condition, taken, total) : taken;
  };
  const Expr sum = target_.is_host() ? Expr() : fused_with(fused_with, term);
  return sum.defined() ? sum : add(total, term);
}

Expr Arithmetic::widen(ElementType type, const Expr& unit) const {
  if (type == ElementType::Bool) return unit != 0;
  if (type == ElementType::BF16 && target_.is_host()) return reinterpret<float>(cast<uint32_t>(unit) << 16);
  if (is_narrow_float(type)) return from_narrow_float(type, unit, target_);
  if (is_float(type)) return cast(value_type(type), unit);
  return type == ElementType::I64 || type == ElementType::U32 ? cast<int64_t>(unit) : cast<int32_t>(unit);
}

Expr Arithmetic::narrow(ElementType type, const Expr& value) const {
  const Type unit = stored_type(type, target_);
  if (type == ElementType::Bool || (is_float(type) && bits_of(type) > 16)) return cast(unit, value);
  if (is_float(type)) {
    // An integer that f32 would round goes through f64.
    const Expr single = to_float_for_half(value.type().is_int() ? cast<double>(value) : value);
    if (is_narrow_float(type)) return to_narrow_float(type, single, target_);
    if (unit != Halide::UInt(16)) return cast(unit, single);
    const Expr bits = bits_of_float(single);
    return cast(unit, select(is_not_a_number(single), (bits >> 16) | 0x40, (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16));
  }
  // This instruction saturates and takes NaN to 0, as the language does. Its 64-bit forms do not.
  const planning::Interval limits = planning::Interval::of_type(type);
  const bool converts_at_once = !target_.is_host() && value.type() == Halide::Float(32) && limits.max <= INT32_MAX;
  const Expr whole = converts_at_once ? ptx(Instruction::Pure, Halide::Int(32), "cvt.rzi.s32.f32 $0, $1;", {value})
                     : value.type().is_float() ? to_integer(value, target_)
                     : value.type().is_bool()  ? cast<int>(value)
                                               : value;
  const Type saturated = is_packed(type) ? Halide::Int(8) : unit;
  if (bits_of(type) >= whole.type().bits()) return cast(saturated, limits.min == 0 ? Halide::max(whole, 0) : whole);
  return cast(saturated,
              Halide::clamp(whole, hi::make_const(whole.type(), limits.min), hi::make_const(whole.type(), limits.max)));
}

}  // namespace tilewright::lowering
