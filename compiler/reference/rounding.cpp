#include "compiler/reference/rounding.h"

#include <algorithm>
#include <cmath>

#include "runtime/plan/integer_math.h"

namespace tilewright::reference {
namespace {

uint16_t to_16_bits(double value, int fraction_bits) {
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  const int min_exponent = 2 - (1 << (14 - fraction_bits));
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, min_exponent);
  const auto scale = std::bit_cast<double>(static_cast<uint64_t>(1023 + fraction_bits - exponent) << 52);
  // The leading one, or a carry out of the fraction, adds to the exponent field.
  const auto significand = static_cast<int>(std::llrint(std::abs(value) * scale));
  return sign | std::min(((exponent - min_exponent) << fraction_bits) + significand, infinity);
}

}  // namespace

uint16_t to_f16(double value) { return to_16_bits(value, 10); }
uint16_t to_bf16(double value) { return to_16_bits(value, 7); }

double round_to(ElementType float_type, double value) {
  switch (float_type) {
    case ElementType::F16: return from_f16(to_f16(value));
    case ElementType::BF16: return from_bf16(to_bf16(value));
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
