#include "tests/emulator/arithmetic.h"

#include <cmath>
#include <limits>

#include "compiler/reference/rounding.h"

namespace tilewright::emulator {
namespace {

// Calls `work` with a zero of the C++ type for a type of 32 or 64 bits.
template <typename Work>
Value with_type(Type type, Work work) {
  if (type.is_float()) return type.is_wide() ? work(0.0) : work(0.0F);
  if (type.kind == Type::Int) return type.is_wide() ? work(int64_t{}) : work(int32_t{});
  return type.is_wide() ? work(uint64_t{}) : work(uint32_t{});
}

Value widened(Builder& builder, const Value& value) {
  const Type type = value.type;
  if (type.bits >= 32) return value;
  if (type.kind == Type::UInt) return value.as(kU32);
  if (type.kind == Type::Float)
    return builder.map<float, uint32_t>(kF32, [](uint32_t x) { return from_f16(x); }, value);
  if (type.kind == Type::BFloat)
    return builder.map<float, uint32_t>(kF32, [](uint32_t x) { return from_bf16(x); }, value);
  return builder.map<int32_t, int32_t>(
      kI32, [shift = 32 - type.bits](int32_t x) { return x << shift >> shift; }, value);
}

Value to_half(Builder& builder, const Value& value, Type type) {
  const bool is_f16 = type.kind == Type::Float;
  if (value.type != kF32)
    return builder.map<uint32_t, double>(type, is_f16 ? reference::to_f16 : reference::to_bf16,
                                         convert(builder, value, kF64));
  if (is_f16)
    return builder.map<uint32_t, float>(
        type, [](float x) { return std::bit_cast<uint16_t>(static_cast<_Float16>(x)); }, value);
  const auto round = [](float x) {
    const auto bits = std::bit_cast<uint32_t>(x);
    return std::isnan(x) ? 0x7FFF : (bits + (bits >> 16 & 1) + 0x7FFF) >> 16;
  };
  return builder.map<uint32_t, float>(type, round, value);
}

template <typename To, typename From>
To cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

// The remainder is never negative, and a divisor of 0 gives 0.
template <typename T>
T divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a / b;
  } else if constexpr (sizeof(T) == 4) {
    // This is exact, and the CPU does it for several lanes at once.
    const double size = std::floor(a / std::abs(static_cast<double>(b)));
    return b == 0 ? 0 : static_cast<T>(size) * (b > 0 ? 1 : -1);
  } else if constexpr (std::is_signed_v<T>) {
    return b == 0 ? 0 : b == -1 ? -a : a / b - (a % b >= 0 ? 0 : b > 0 ? 1 : -1);
  } else {
    return b == 0 ? 0 : a / b;
  }
}

template <typename T>
Value binary_of(Builder& builder, Op op, const Value& a, const Value& b) {
  const auto map = [&](auto function) { return builder.map<T, T, T>(a.type, function, a, b); };
  const auto compare = [&](auto function) { return builder.map<uint32_t, T, T>(kBool, function, a, b); };
  switch (op) {
    case Op::Add: return map(std::plus());
    case Op::Sub: return map(std::minus());
    case Op::Mul: return map(std::multiplies());
    case Op::Div: return map([](T x, T y) { return divide(x, y); });
    case Op::Less: return compare(std::less());
    case Op::LessEqual: return compare(std::less_equal());
    case Op::Equal: return compare(std::equal_to());
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    constexpr T kShifts = 8 * sizeof(T) - 1;
    switch (op) {
      case Op::Mod: return map([](T x, T y) { return y == 0 ? 0 : x - divide(x, y) * y; });
      case Op::Min: return map([](T x, T y) { return x < y ? x : y; });
      case Op::Max: return map([](T x, T y) { return x < y ? y : x; });
      case Op::And: return map(std::bit_and());
      case Op::Or: return map(std::bit_or());
      case Op::Xor: return map(std::bit_xor());
      case Op::Shl: return map([](T x, T y) { return x << (y & kShifts); });
      case Op::Shr: return map([](T x, T y) { return x >> (y & kShifts); });
      default: break;
    }
  }
  fault("the emulator has this operation only for integers");
}

template <typename T>
std::optional<Value> library_of(Builder& builder, const std::string& name, const Values& x) {
  static const std::map<std::string, T (*)(T)> unary = {
      {"floor", std::floor},
      {"ceil", std::ceil},
      {"trunc", std::trunc},
      {"rint", std::rint},
      {"fabs", std::fabs},
      {"exp", std::exp},
      {"exp2", std::exp2},
      {"log", std::log},
      {"log2", std::log2},
      {"sqrt", std::sqrt},
      {"sin", std::sin},
      {"cos", std::cos},
      {"tanh", std::tanh},
      {"erf", std::erf},
      {"log1p", std::log1p},
      {"expm1", std::expm1},
      {"rsqrt", [](T a) { return static_cast<T>(1 / std::sqrt(static_cast<long double>(a))); }}};
  static const std::map<std::string, T (*)(T, T)> binary = {
      {"pow", std::pow}, {"fmod", std::fmod}, {"fmin", std::fmin}, {"fmax", std::fmax}};
  const Type type = x[0].type;
  if (x.size() == 1 && unary.contains(name)) return builder.map<T, T>(type, unary.at(name), x[0]);
  if (x.size() == 2 && binary.contains(name)) return builder.map<T, T, T>(type, binary.at(name), x[0], x[1]);
  if (x.size() != 3 || name != "fma") return std::nullopt;
  return builder.map<T, T, T, T>(type, [](T a, T b, T c) { return std::fma(a, b, c); }, x[0], x[1], x[2]);
}

}  // namespace

Value binary(Builder& builder, Op op, const Value& a, const Value& b) {
  if ((op == Op::Div || op == Op::Mod) && !a.type.is_float() && b.known && std::has_single_bit(*b.known) &&
      *b.known <= a.type.all_bits() / 2) {
    return op == Op::Div ? binary(builder, Op::Shr, a, std::countr_zero(*b.known))
                         : binary(builder, Op::And, a, *b.known - 1);
  }
  const Value x = widened(builder, a);
  const Value y = convert(builder, b, x.type);
  const Value result = with_type(x.type, [&]<typename T>(T) { return binary_of<T>(builder, op, x, y); });
  if (op >= Op::Less) return result;
  return a.type == kBool && op >= Op::Min && op <= Op::Xor ? result.as(kBool) : convert(builder, result, a.type);
}

Value binary(Builder& builder, Op op, const Value& a, uint64_t b) {
  const bool changes_nothing =
      b == (op == Op::Mul ? 1 : 0) && (op == Op::Add || op == Op::Mul || op == Op::Shl || op == Op::Shr);
  return changes_nothing ? a : binary(builder, op, a, builder.constant(a.type, b));
}

Value select(Builder& builder, const Value& condition, const Value& a, const Value& b) {
  if (condition.known) return *condition.known != 0 ? a : b;
  const auto choose = [](uint32_t holds, auto x, auto y) { return holds != 0 ? x : y; };
  return a.type.is_wide() ? builder.map<uint64_t, uint32_t, uint64_t, uint64_t>(a.type, choose, condition, a, b)
                          : builder.map<uint32_t, uint32_t, uint32_t, uint32_t>(a.type, choose, condition, a, b);
}

Value convert(Builder& builder, const Value& value, Type type) {
  if (value.type == type) return value;
  const Value from = widened(builder, value);
  if (type == kBool) return binary(builder, Op::Xor, binary(builder, Op::Equal, from, 0), 1);
  if (type.bits < 32) {
    if (type.is_float()) return to_half(builder, from, type);
    return binary(builder, Op::And, convert(builder, from, kI32), type.all_bits()).as(type);
  }
  if (from.type.bits == type.bits && from.type.is_float() == type.is_float()) return from.as(type);
  return with_type(from.type, [&]<typename From>(From) {
    return with_type(
        type, [&]<typename To>(To) { return builder.map<To, From>(type, [](From x) { return cast<To>(x); }, from); });
  });
}

Values reinterpret(Builder& builder, const Values& values, Type type) {
  const Type from{Type::UInt, values[0].type.bits};
  const Type to{Type::UInt, type.bits};
  Values result;
  int filled = 0;
  for (const Value& value : values) {
    for (int taken = 0; taken < from.bits; taken += to.bits) {
      const Value piece = convert(builder, binary(builder, Op::Shr, value.as(from), taken), to);
      if (filled == 0) {
        result.push_back(piece.as(type));
      } else {
        result.back() = binary(builder, Op::Or, result.back().as(to), binary(builder, Op::Shl, piece, filled)).as(type);
      }
      filled = (filled + std::min(from.bits, to.bits)) % to.bits;
    }
  }
  return result;
}

std::optional<Value> library(Builder& builder, const std::string& name, const Values& arguments) {
  return arguments[0].type.is_wide() ? library_of<double>(builder, name, arguments)
                                     : library_of<float>(builder, name, arguments);
}

}  // namespace tilewright::emulator
