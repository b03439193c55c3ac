#include "compiler/reference/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.h"
#include "compiler/reference/estimate.h"
#include "compiler/reference/rounding.h"

namespace tilewright::reference {
namespace {

bool accepts_real(ElementType type, const ExpectedElement& expected, double actual) {
  if (std::isnan(expected.real) && type != ElementType::F4E2M1) return std::isnan(actual);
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

// Its terms cancel by their algebra, as in the gradient of a bias that a softmax ignores.
bool is_plainly_zero(double value, double bound) {
  return (bound <= 0x1p-6 && std::abs(value) <= 0x1p-20 * bound) || (bound <= 0x1p-40 && std::abs(value) <= bound);
}

void add_strength(const ExpectedTensor& expected, Strength& strength) {
  constexpr double kWidestJudgedBound = 0.25;  // Of the element's own value, or of the median.
  const auto value_of = [&](const ExpectedElement& element) {
    return is_float(expected.type) ? element.real : static_cast<double>(element.integer);
  };
  std::vector<double> magnitudes;
  for (const ExpectedElement& element : expected.elements) {
    if (std::isfinite(value_of(element)) && value_of(element) != 0) magnitudes.push_back(std::abs(value_of(element)));
  }
  std::ranges::nth_element(magnitudes, magnitudes.begin() + std::ssize(magnitudes) / 2);
  const double median = magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];

  bool refuses_zeros = false;
  bool has_zeros = false;
  const ExpectedElement* unjudged = nullptr;
  for (const ExpectedElement& element : expected.elements) {
    const double value = value_of(element);
    const bool is_zero = is_plainly_zero(value, element.bound);
    const bool underflows = is_float(expected.type) && value != 0 && round_to(expected.type, value) == 0;
    const bool is_narrow =
        std::isfinite(element.bound) && !(element.bound > kWidestJudgedBound * std::max(std::abs(value), median));
    if (!is_zero && (underflows || !is_narrow)) {
      unjudged = &element;
      continue;
    }
    ++strength.judged;
    has_zeros |= is_zero;
    refuses_zeros |= !is_zero && !(std::abs(value) <= element.bound);
  }
  const bool is_empty = std::ranges::count(expected.shape, 0) > 0;
  if (is_empty || refuses_zeros || (has_zeros && !unjudged) || !strength.blind_spot.empty()) return;
  strength.blind_spot =
      unjudged ? fmt::format("no element of '{}' can be told from a wrong one: {} is {:.3g} ± {:.3g}", expected.name,
                             element_name(expected, unjudged->position), value_of(*unjudged), unjudged->bound)
               : fmt::format("even one element of '{}' takes the reference too long", expected.name);
}

}  // namespace

Strength strength_of(const Expectation& expectation) {
  Strength strength;
  for (const ExpectedTensor& expected : expectation) add_strength(expected, strength);
  return strength;
}

Comparison compare(const ExpectedTensor& expected, const HostTensor& actual) {
  return compare_elements(expected, actual, false);
}

Comparison compare_gathered(const ExpectedTensor& expected, const HostTensor& gathered) {
  return compare_elements(expected, gathered, true);
}

}  // namespace tilewright::reference
