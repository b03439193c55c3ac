#include "compiler/reference/rounding.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compiler/ir/narrow_floats.h"
#include "runtime/plan/integer_math.h"

namespace tilewright::reference {
namespace {

// The exponent and fraction fields of a finite magnitude, in a format without a largest exponent.
int code_of(double value, int fraction_bits, int min_exponent) {
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, min_exponent);
  const auto scale = std::bit_cast<double>(static_cast<uint64_t>(1023 + fraction_bits - exponent) << 52);
  // The leading one, or a carry out of the fraction, adds to the exponent field.
  return ((exponent - min_exponent) << fraction_bits) + static_cast<int>(std::llrint(std::abs(value) * scale));
}

std::array<float, 256> values_of(ElementType type) {
  const ir::NarrowFormat format = ir::format_of(type);
  std::array<float, 256> values{};
  for (int code = 0; code < format.sign_bit(); ++code) {
    const int exponent = std::max(code >> format.fraction_bits, 1) - 1;
    const auto significand = static_cast<float>(code - (exponent << format.fraction_bits));
    values[code] = std::ldexp(significand, exponent + format.least_exponent - format.fraction_bits);
    if (code > format.largest_code) values[code] = type == ElementType::F8E5M2 && code == 0x7C ? INFINITY : NAN;
    values[code + format.sign_bit()] = -values[code];
  }
  return values;
}

uint16_t to_16_bits(double value, int fraction_bits) {
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  return sign | std::min(code_of(value, fraction_bits, 2 - (1 << (14 - fraction_bits))), infinity);
}

// For a value that is normal in the narrower format.
double with_fraction_bits(double value, int kept) {
  const int dropped = DBL_MANT_DIG - 1 - kept;
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t to_even = (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::bit_cast<double>((bits + to_even) >> dropped << dropped);
}

}  // namespace

uint16_t to_f16(double value) { return to_16_bits(value, 10); }
uint16_t to_bf16(double value) { return to_16_bits(value, 7); }

double from_narrow(ElementType type, uint8_t code) {
  static const std::array tables = {values_of(ElementType::F8E4M3), values_of(ElementType::F8E5M2),
                                    values_of(ElementType::F4E2M1)};
  return tables[static_cast<int>(type) - static_cast<int>(ElementType::F8E4M3)][code];
}

uint8_t to_narrow(ElementType type, double value) {
  const ir::NarrowFormat format = ir::format_of(type);
  if (std::isnan(value)) return format.code_for_nan;
  return (std::signbit(value) ? format.sign_bit() : 0) |
         code_of(std::min<double>(std::abs(value), format.largest), format.fraction_bits, format.least_exponent);
}

double round_to_tf32(double value) {
  constexpr int kFractionBits = 10;
  if (!std::isfinite(value) || value == 0) return value;
  const int exponent = std::max(std::ilogb(value), FLT_MIN_EXP - 1) - kFractionBits;
  return static_cast<float>(std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent));
}

double round_to(ElementType float_type, double value) {
  if (is_narrow_float(float_type)) return from_narrow(float_type, to_narrow(float_type, value));
  const auto is_within = [&](double least, double most) { return std::abs(value) >= least && std::abs(value) <= most; };
  switch (float_type) {
    case ElementType::F16: return is_within(0x1p-14, 0x1p15) ? with_fraction_bits(value, 10) : from_f16(to_f16(value));
    case ElementType::BF16:
      return is_within(0x1p-126, 0x1p127) ? with_fraction_bits(value, 7) : from_bf16(to_bf16(value));
    case ElementType::F32: return static_cast<float>(value);
    default: return value;
  }
}

int64_t saturate(ElementType type, int64_t value) {
  if (type == ElementType::Bool) return value != 0;
  const auto [lowest, highest] = plan::integer_limits(type);
  return std::clamp(value, lowest, highest);
}

int64_t truncate(ElementType type, double value) {
  if (type == ElementType::Bool) return value != 0;
  if (std::isnan(value)) return 0;
  return saturate(type, value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63)));
}

}  // namespace tilewright::reference
