#include "compiler/lowering/bits.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "compiler/ir/narrow_floats.h"
#include "compiler/ir/philox.h"
#include "compiler/lowering/arithmetic.h"
#include "compiler/lowering/calls.h"

namespace tilewright::lowering {
namespace {

using Halide::cast;
using Halide::reinterpret;
using Halide::select;
using ir::Op;

constexpr int kFractionBits = 23;  // Of an f32.
constexpr int kBias = 127;

Expr strict(hi::Call::IntrinsicOp op, const Expr& a, float b) {
  return hi::Call::make(a.type(), op, {a, b}, hi::Call::PureIntrinsic);
}

Expr word_of(float value) { return Expr(std::bit_cast<uint32_t>(value)); }

// Drops the low bits, rounding to nearest even.
Expr without_low_bits(const Expr& bits, int count) {
  return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count;
}

bool has_conversions(ElementType type, const Target& target) { return ir::is_fp8(type) && target.capability >= 90; }

}  // namespace

// A code's fields, moved into those of an f16, give its value times a power of two, even where it is subnormal.
Expr from_narrow_float(ElementType type, const Expr& code, const Target& target) {
  constexpr int kHalfFractionBits = 10;
  constexpr int kHalfLeastExponent = -14;
  const auto from_half = [](const Expr& half) { return cast<float>(reinterpret(Halide::Float(16), half)); };
  const Expr bits = cast<uint16_t>(code);
  if (type == ElementType::F8E5M2) return from_half(bits << 8);
  if (has_conversions(type, target))
    return from_half(cast<uint16_t>(ptx(Instruction::Pure, Halide::UInt(32), "cvt.rn.f16x2.e4m3x2 $0, $1;", {bits})));
  const ir::NarrowFormat format = ir::format_of(type);
  const Expr size = bits & (format.sign_bit() - 1);
  Expr half = (size << (kHalfFractionBits - format.fraction_bits)) | ((bits - size) << (16 - format.bits));
  if (format.code_for_nan != 0) half = select(size == format.code_for_nan, Expr(uint16_t{0x7FFF}), half);
  return strict(hi::Call::strict_mul, from_half(half), std::ldexp(1.0F, format.least_exponent - kHalfLeastExponent));
}

Expr to_narrow_float(ElementType type, const Expr& value, const Target& target) {
  if (has_conversions(type, target)) {
    const std::string text = fmt::format("cvt.rn.satfinite.{}x2.f32 $0, $1, $1;", name_of(type).substr(2));
    return cast<uint8_t>(ptx(Instruction::Pure, Halide::UInt(16), text, {value}));
  }
  const ir::NarrowFormat format = ir::format_of(type);
  const Expr bits = reinterpret<uint32_t>(value);
  const Expr size = Halide::min(bits & INT32_MAX, word_of(format.largest));
  const Expr normal = without_low_bits(size, kFractionBits - format.fraction_bits) -
                      ((kBias + format.least_exponent - 1) << format.fraction_bits);
  // The last place of this number is the step between subnormal codes, so adding to it rounds to them.
  const float anchor = std::ldexp(1.0F, format.least_exponent - format.fraction_bits + kFractionBits);
  const Expr subnormal =
      reinterpret<uint32_t>(strict(hi::Call::strict_add, reinterpret<float>(size), anchor)) - word_of(anchor);
  const Expr code = select(size < word_of(std::ldexp(1.0F, format.least_exponent)), subnormal, normal);
  return cast<uint8_t>(select(is_not_a_number(value), format.code_for_nan, code | ((bits >> 31) << (format.bits - 1))));
}

Expr round_to_tf32(const Expr& value) {
  constexpr int kDropped = kFractionBits - 10;
  const Expr rounded = without_low_bits(reinterpret<uint32_t>(value), kDropped) << kDropped;
  return reinterpret<float>(select(is_not_a_number(value), Expr(uint32_t{0x7FC00000}), rounded));
}

Expr bitwise(Op op, const Bounded& a, const Bounded& b, const planning::Interval& result) {
  const bool shifts = op == Op::ShiftLeft || op == Op::ShiftRight;
  const auto suits = [&](ElementType word) {
    const planning::Interval limits = planning::Interval::of_type(word);
    return a.bounds.within(limits) && result.within(limits) && (shifts || b.bounds.within(limits));
  };
  const Type type = suits(ElementType::I32)   ? Halide::Int(32)
                    : suits(ElementType::U32) ? Halide::UInt(32)
                                              : Halide::Int(64);
  const auto as_integer = [&](const Expr& word) { return type.is_uint() ? cast<int64_t>(word) : cast(type, word); };
  const Expr x = cast(type, a.value);
  if (!shifts) {
    const Expr y = cast(type, b.value);
    return as_integer(op == Op::BitAnd ? x & y : op == Op::BitOr ? x | y : x ^ y);
  }
  // Halide takes a signed product never to overflow, and a signed count to be able to turn a shift around.
  const Type natural = type.with_code(Type::UInt);
  const int last = type.bits() - 1;
  const Expr is_inside = b.bounds.within({0, last}) ? hi::const_true() : b.value >= 0 && b.value <= last;
  const Expr count = cast(natural, hi::is_const_one(is_inside) ? b.value : select(is_inside, b.value, last));
  if (op == Op::ShiftRight && type.is_int()) return x >> count;
  const Expr shifted = op == Op::ShiftRight ? x >> count : cast(natural, x) << count;
  return as_integer(select(is_inside, shifted, hi::make_zero(natural)));
}

Expr random_fraction(const Expr& seed, const Expr& counter) {
  const auto halves = [](const Expr& pair) {
    return std::array{cast<uint32_t>(cast<uint64_t>(pair) >> 32), cast<uint32_t>(cast<uint64_t>(pair))};
  };
  const auto multiply = [&](const Expr& word, uint64_t factor) { return halves(cast<uint64_t>(word) * Expr(factor)); };
  const auto [seed_high, seed_low] = halves(seed);
  const auto [high, low] = halves(counter);
  const Expr zero = hi::make_zero(Halide::UInt(32));
  const Expr first = ir::philox<Expr>({low, high, zero, zero}, {seed_low, seed_high}, multiply)[0];
  return strict(hi::Call::strict_mul, cast<float>(cast<int32_t>(first >> (32 - ir::kRandomBits))),
                std::ldexp(1.0F, -ir::kRandomBits));
}

}  // namespace tilewright::lowering
