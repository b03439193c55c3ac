// Sums of products of two factors, where most of the work of a large operator is, by vector instructions.
#include <algorithm>
#include <bit>
#include <cstring>

#include "compiler/reference/evaluator.h"

#ifdef __x86_64__
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif

namespace tilewright::reference {
namespace {

constexpr int kBlock = 128;
constexpr int64_t kLongestKeptFactor = 1 << 22;
constexpr int kProductsInAStep = 16;  // As work is counted.

using Block = std::array<double, kBlock>;

ALSO_FOR_AVX2 void widen_halves(ElementType type, const uint16_t* halves, int count, double* values) {
  if (type == ElementType::BF16) {
#pragma omp simd
    for (int i = 0; i < count; ++i) values[i] = std::bit_cast<float>(uint32_t{halves[i]} << 16);
    return;
  }
#pragma omp simd
  for (int i = 0; i < count; ++i) {
    const uint32_t bits = halves[i];
    const uint32_t top_exponent = (bits & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
    values[i] =
        static_cast<double>(std::bit_cast<float>(bits >> 15 << 31 | (bits & 0x7FFF) << 13 | top_exponent)) * 0x1p112;
  }
}

void load_line(const HostTensor& tensor, int64_t first, int64_t stride, int count, double* values) {
  if (!is_half(tensor.type())) {
    for (int i = 0; i < count; ++i) values[i] = tensor.real_at(first + i * stride);
    return;
  }
  std::array<uint16_t, kBlock> halves;
  const std::byte* start = tensor.address_of(2 * first);
  if (stride == 1 && start + 2 * count <= tensor.data() + tensor.held_bytes()) {
    std::memcpy(halves.data(), start, 2 * count);
  } else {
    for (int i = 0; i < count; ++i) std::memcpy(&halves[i], tensor.address_of(2 * (first + i * stride)), 2);
  }
  widen_halves(tensor.type(), halves.data(), count, values);
}

// Of factors without error, whose products are exact too.
ALSO_FOR_AVX2 Totals total_exactly(const double* a, const double* b, int count) {
  double sum = -0.0;
  double magnitudes = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum, magnitudes, squares)
  for (int i = 0; i < count; ++i) {
    const double term = a[i] * b[i];
    sum += term;
    magnitudes += std::abs(term);
    squares += term * term;
  }
  return {count, sum, magnitudes, squares};
}

ALSO_FOR_AVX2 void total_errors(const double* a, const double* a_errors, const double* b, const double* b_errors,
                                int count, double own_roundoff, Totals& totals) {
  double errors = 0;
  double squares = 0;
  double signed_errors = 0;
#pragma omp simd reduction(+ : errors, squares, signed_errors)
  for (int i = 0; i < count; ++i) {
    const double term = a[i] * b[i];
    const double error =
        std::abs(a[i]) * b_errors[i] + (std::abs(b[i]) + b_errors[i]) * a_errors[i] + own_roundoff * std::abs(term);
    errors += error;
    squares += error * error;
    signed_errors += std::copysign(error, term);
  }
  totals.errors = errors;
  totals.squared_errors = squares;
  totals.signed_errors = signed_errors;
}

ALSO_FOR_AVX2 double total_magnitude(const double* values, int count) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int i = 0; i < count; ++i) total += std::abs(values[i]);
  return total;
}

}  // namespace

// One factor's values along the sum: a line through a given tensor, or computed ones.
struct Evaluator::Line {
  const HostTensor* tensor = nullptr;
  int64_t first = 0;
  int64_t stride = 0;
  std::shared_ptr<const FactorValues> computed;

  const double* values(int64_t begin, int count, Block& buffer) const {
    if (computed) return &computed->values[begin];
    load_line(*tensor, first + begin * stride, stride, count, buffer.data());
    return buffer.data();
  }

  const double* errors(int64_t begin) const {
    static constexpr Block kNone{};
    return computed ? &computed->errors[begin] : kNone.data();
  }
};

std::shared_ptr<const Evaluator::FactorValues> Evaluator::values_of(const Step& terms, int64_t end) {
  Cached& cached = caches_[terms.cache];
  if (is_current(terms, cached) && std::ssize(cached.factor->values) == end) return cached.factor;
  const auto factor = std::make_shared<FactorValues>();
  for_all_terms(terms, end, [&](std::span<const Term> run) {
    for (const Term& term : run) {
      factor->values.push_back(term.value.real);
      factor->errors.push_back(term.value.error);
      factor->largest = std::max(factor->largest, std::abs(term.value.real));
      factor->largest_half = std::max(factor->largest_half, term.largest_half);
      factor->largest_rest = std::max(factor->largest_rest, std::abs(term.value.real) / term.smallest_half);
    }
  });
  cached.computed_at = clock_;
  return cached.factor = factor;
}

std::optional<Evaluator::Line> Evaluator::line_of(const Factor& factor, int64_t end) {
  if (factor.axis < 0) {
    return end > kLongestKeptFactor ? std::nullopt : std::optional(Line{.computed = values_of(*factor.step, end)});
  }
  Line line{factor.step->source->given};
  const std::vector<int64_t>& shape = line.tensor->shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Estimate index = axis == factor.axis ? integer_estimate(0) : evaluate(*factor.step->operands[axis]);
    if (!index.is_exact() || index.integer < 0 || index.integer >= shape[axis]) return std::nullopt;
    line.first = line.first * shape[axis] + index.integer;
    line.stride = line.stride * shape[axis] + (axis == factor.axis);
  }
  return end <= shape[factor.axis] ? std::optional(line) : std::nullopt;
}

std::optional<Estimate> Evaluator::sum_products(const Step& sum, int64_t end) {
  const std::optional<Line> a = line_of(sum.factors[0], end);
  const std::optional<Line> b = a ? line_of(sum.factors[1], end) : std::nullopt;
  if (!b) return std::nullopt;
  const auto holds_halves = [](const Line& line) { return line.tensor && is_half(line.tensor->type()); };
  const bool is_exact = holds_halves(*a) && holds_halves(*b);
  const ElementType type = sum.node->type;
  // Of the 16-bit factors that `line` holds, given the magnitudes of a block of each line. It gives up, for the
  // general way to decide, where the rest of a product might pass the range of f16.
  const auto half_factors = [&](const Line& line, double own, const Line& other, double others) -> double {
    const double rest = (line.computed        ? line.computed->largest_rest
                         : holds_halves(line) ? 1
                                              : 0) *
                        (other.computed ? other.computed->largest : others);
    if (rest > kLargestF16) return NAN;
    return line.computed ? kBlock * line.computed->largest_half : holds_halves(line) ? own : 0;
  };

  RealSum total;
  Block a_buffer;
  Block b_buffer;
  for (int64_t begin = 0; begin < end; begin += kBlock) {
    const auto count = static_cast<int>(std::min<int64_t>(kBlock, end - begin));
    spend(2 + count / kProductsInAStep * (is_exact ? 1 : 2));
    const double* x = a->values(begin, count, a_buffer);
    const double* y = b->values(begin, count, b_buffer);
    Totals totals = total_exactly(x, y, count);
    if (!is_exact) total_errors(x, a->errors(begin), y, b->errors(begin), count, 2 * roundoff(type), totals);
    if (!is_exact && sum.rules.operand_type == ElementType::F16) {
      const double xs = total_magnitude(x, count);
      const double ys = total_magnitude(y, count);
      totals.half_factors = half_factors(*a, xs, *b, ys) + half_factors(*b, ys, *a, xs);
    }
    if (!std::isfinite(totals.squares + totals.squared_errors + totals.half_factors)) return std::nullopt;
    total.add(totals);
  }
  const Estimate result = total.result(type, sum.rules);
  // The general way knows the sign of a zero.
  return result.real == 0 && result.error <= DBL_MIN ? std::nullopt : std::optional(result);
}

}  // namespace tilewright::reference
