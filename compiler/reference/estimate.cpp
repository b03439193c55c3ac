#include "compiler/reference/estimate.h"

#include <algorithm>
#include <bit>

#include "compiler/reference/rounding.h"

namespace tilewright::reference {
namespace {

int64_t shifted(int64_t value, double by) {
  const __int128 sum = value + static_cast<__int128>(std::clamp(by, -0x1p65, 0x1p65));
  return static_cast<int64_t>(std::clamp<__int128>(sum, INT64_MIN, INT64_MAX));
}

// A conversion never decreases, so the ends of the range that it is given bound its result.
Estimate between(ElementType type, Estimate middle, Estimate low, Estimate high) {
  return either(type, either(type, middle, low), high);
}

bool may_be_half_tie(double value) {
  constexpr int kBitsBelowF16Tie = 12;
  return std::isfinite(value) &&
         std::countr_zero(std::bit_cast<uint32_t>(static_cast<float>(value))) >= kBitsBelowF16Tie;
}

Estimate convert_real(Estimate value, ElementType from, ElementType to) {
  const auto converted = [&](double x) {
    return is_float(to) ? real_estimate(round_to(to, x)) : integer_estimate(truncate(to, x));
  };
  if (value.is_open()) return opened(converted(value.real));
  Estimate result = converted(value.real);
  if (!value.is_exact())
    result = between(to, result, converted(value.real - value.error), converted(value.real + value.error));
  // On the way to a 16-bit type a kernel may skip f32, which shows where that rounding makes a tie for the next.
  if (from == ElementType::F64 && to == ElementType::F32 && result.real != value.real && may_be_half_tie(result.real))
    result.error = std::max(result.error, roundoff(to) / 4 * std::abs(result.real));
  return result;
}

Estimate convert_integer(Estimate value, ElementType to) {
  const auto converted = [&](int64_t x) {
    if (!is_float(to)) return integer_estimate(saturate(to, x));
    if (to == ElementType::F32) return real_estimate(static_cast<float>(x));
    return real_estimate(round_to(to, static_cast<double>(x)));
  };
  if (value.is_exact()) return converted(value.integer);
  if (value.is_open() || to == ElementType::Bool) return opened(converted(value.integer));
  return between(to, converted(value.integer), converted(lowest_integer(value)), converted(highest_integer(value)));
}

}  // namespace

int64_t lowest_integer(Estimate value) { return shifted(value.integer, -value.error); }
int64_t highest_integer(Estimate value) { return shifted(value.integer, value.error); }

Estimate convert(Estimate value, ElementType from, ElementType to) {
  if (from == to || (from == ElementType::F32 && to == ElementType::F64)) return value;
  return is_float(from) ? convert_real(value, from, to) : convert_integer(value, to);
}

}  // namespace tilewright::reference
