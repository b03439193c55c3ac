#include "compiler/reference/compare.h"

#include <fmt/format.h>

#include <cmath>

#include "compiler/error.h"
#include "compiler/reference/estimate.h"
#include "compiler/reference/rounding.h"

namespace tilewright::reference {
namespace {

bool accepts_real(ElementType type, const ExpectedElement& expected, double actual) {
  if (std::isnan(expected.real)) return std::isnan(actual);
  return actual >= round_to(type, expected.real - expected.bound) &&
         actual <= round_to(type, expected.real + expected.bound);
}

bool accepts_integer(ElementType type, const ExpectedElement& expected, int64_t actual) {
  if (type == ElementType::Bool) return actual == expected.integer || (expected.bound > 0 && actual <= 1);
  const Estimate estimate = integer_estimate(expected.integer, expected.bound);
  return actual >= saturate(type, lowest_integer(estimate)) && actual <= saturate(type, highest_integer(estimate));
}

std::string element_name(const ExpectedTensor& tensor, int64_t position) {
  std::vector<int64_t> at(tensor.shape.size());
  for (size_t axis = at.size(); axis-- > 0; position /= tensor.shape[axis]) at[axis] = position % tensor.shape[axis];
  return fmt::format("{}[{}]", tensor.name, fmt::join(at, ", "));
}

Comparison compare_elements(const ExpectedTensor& expected, const HostTensor& actual, bool is_gathered) {
  const auto count = static_cast<int64_t>(expected.elements.size());
  if (actual.type() != expected.type || actual.shape() != (is_gathered ? std::vector{count} : expected.shape)) {
    throw InternalError("`" + expected.name + "` was compared in the wrong type or shape");
  }
  Comparison result;
  double squared_error = 0;
  double squared_norm = 0;
  const auto reject = [&](const ExpectedElement& element, auto value, auto reference) {
    if (result.wrong++ > 0) return;
    result.message = fmt::format("{} is {}, but the reference is {} ± {:.3g}", element_name(expected, element.position),
                                 value, reference, element.bound);
  };
  for (int64_t i = 0; i < count; ++i) {
    const ExpectedElement& element = expected.elements[i];
    if (std::isinf(element.bound)) continue;
    ++result.compared;
    const int64_t at = is_gathered ? i : element.position;
    if (is_float(expected.type)) {
      const double value = actual.real_at(at);
      if (!accepts_real(expected.type, element, value)) reject(element, value, element.real);
      if (!std::isfinite(value) || !std::isfinite(element.real)) continue;
      squared_error += (value - element.real) * (value - element.real);
      squared_norm += element.real * element.real;
    } else {
      // A boolean is judged by its byte, so that one left unwritten is not taken for `true`.
      const int64_t value =
          expected.type == ElementType::Bool ? std::to_integer<int>(actual.data()[at]) : actual.integer_at(at);
      if (!accepts_integer(expected.type, element, value)) reject(element, value, element.integer);
    }
  }
  if (squared_error > 0) result.relative_error = std::sqrt(squared_error / squared_norm);
  if (result.wrong > 1) result.message += fmt::format(" ({} of {} elements are wrong)", result.wrong, result.compared);
  return result;
}

}  // namespace

Comparison compare(const ExpectedTensor& expected, const HostTensor& actual) {
  return compare_elements(expected, actual, false);
}

Comparison compare_gathered(const ExpectedTensor& expected, const HostTensor& gathered) {
  return compare_elements(expected, gathered, true);
}

}  // namespace tilewright::reference
