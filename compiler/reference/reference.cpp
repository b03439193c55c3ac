#include "compiler/reference/reference.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <unordered_set>

#include "compiler/ir/signature.h"
#include "compiler/reference/evaluator.h"
#include "compiler/reference/parallel.h"
#include "compiler/reference/random_bits.h"
#include "compiler/reference/sampling.h"

namespace tilewright::reference {
namespace {

// What a wider sample is worth, for all results together: a third of a second of one core.
constexpr int64_t kWorkOfAWiderSample = 1 << 24;
constexpr int64_t kLeastWorkToShare = 1 << 15;
constexpr int64_t kWorkOfAllCores = 1 << 22;  // An element that takes this much is computed by all cores together.
constexpr int64_t kEnoughRows = 128;
constexpr int64_t kMostInARow = 32;

// The elements of one tensor, as many as the work allows.
class Sample {
 public:
  Sample(const Program& program, const Version& version, const Sampling& sampling)
      : program_(program), version_(version), sampling_(sampling) {}

  // Beyond what the first element needs, each way of widening the sample gets about `allowance`.
  std::vector<ExpectedElement> take(int64_t allowance, std::optional<int64_t> suspect) {
    std::vector<int64_t> scattered = sample_positions(version_.shape, sampling_.max_elements, sampling_.seed);
    if (suspect) scattered.insert(scattered.begin(), *suspect);
    if (sampling_.max_elements == INT64_MAX) {
      evaluate(scattered, INT64_MAX);
    } else if (!scattered.empty()) {
      const int64_t before = program_.work;
      if (evaluate({scattered[0]}, sampling_.most_work - before)) {
        const int64_t first_cost = program_.work - before;
        if (!evaluate(scattered, limited(allowance))) add_neighbours(std::max(allowance, 2 * first_cost));
      }
    }
    std::ranges::sort(elements_, {}, &ExpectedElement::position);
    return std::move(elements_);
  }

 private:
  int64_t limited(int64_t allowance) const { return std::min(allowance, sampling_.most_work - program_.work); }

  // Scattered elements share too little. Those in line with the ones that are done cost far less.
  void add_neighbours(int64_t allowance) {
    const std::vector<int64_t>& shape = version_.shape;
    if (shape.empty()) return;
    const auto widen = [&](size_t axis, int64_t wanted) {
      std::vector<int64_t> done;
      for (const ExpectedElement& element : elements_) done.push_back(element.position);
      const int64_t each = std::min(wanted, sampling_.max_elements) / std::ssize(done) - 1;
      evaluate(neighbours_along(shape, axis, done, each, sampling_.seed), limited(allowance));
    };
    if (shape.size() > 1) widen(std::max_element(shape.begin(), shape.end() - 1) - shape.begin(), kEnoughRows);
    widen(shape.size() - 1, std::max(kEnoughRows, kMostInARow * std::ssize(elements_)));
  }

  // Where most rows of a result are zero by the pattern, most of the sample goes to the others.
  int64_t in_a_live_row(int64_t position) const {
    if (version_.traits.thinned.empty() || random_bits(sampling_.seed, position) % 16 == 0) return position;
    const int axis = *version_.traits.thinned.begin();
    const std::vector<int64_t>& shape = version_.shape;
    const int64_t stride = std::reduce(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
    const int64_t row = position / stride % shape[axis];
    const auto live = std::ranges::lower_bound(program_.live_rows, row);
    return live == program_.live_rows.end() || *live >= shape[axis] ? position : position + (*live - row) * stride;
  }

  // In rounds that double. False where the work ran out.
  bool evaluate(const std::vector<int64_t>& positions, int64_t allowance) {
    program_.work_limit = allowance == INT64_MAX ? allowance : program_.work + allowance;
    for (size_t done = 0, count = 1, cost = 0; done < positions.size();) {
      std::vector<int64_t> round;
      for (; round.size() < count && done < positions.size(); ++done) {
        const int64_t position = in_a_live_row(positions[done]);
        if (allowance == INT64_MAX || !taken_.contains(position)) round.push_back(position);
      }
      const int64_t before = program_.work;
      if (!evaluate_round(round, 1 + kLeastWorkToShare / (1 + cost), allowance != INT64_MAX)) return false;
      cost = (program_.work - before) / count;
      count = cost > kWorkOfAllCores ? 1 : std::max<size_t>(done, std::min<size_t>(16, 4 * count));
    }
    return true;
  }

  bool evaluate_round(std::vector<int64_t> positions, int64_t least_grain, bool notes_them) {
    std::ranges::sort(positions);
    positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
    std::vector<std::optional<Estimate>> estimates(positions.size());
    const int64_t count = std::ssize(positions);
    parallel_for(count, count / 64 + least_grain, [&](int64_t begin, int64_t end) {
      try {
        Evaluator evaluator(program_);
        evaluator.elements(version_, std::span(positions).subspan(begin, end - begin),
                           std::span(estimates).subspan(begin));
        evaluator.report_work();
      } catch (const OutOfWork&) {  // NOLINT(bugprone-empty-catch): the estimates that are missing say so.
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      if (!estimates[i]) continue;
      ExpectedElement& element = elements_.emplace_back(ExpectedElement{positions[i]});
      if (is_float(version_.type)) element.real = estimates[i]->real;
      if (!is_float(version_.type)) element.integer = estimates[i]->integer;
      element.bound = estimates[i]->error;
      if (notes_them) taken_.insert(positions[i]);
    }
    return program_.work <= program_.work_limit;
  }

  const Program& program_;
  const Version& version_;
  const Sampling& sampling_;
  std::vector<ExpectedElement> elements_;
  std::unordered_set<int64_t> taken_;
};

// Without an early exit, the loop is vectorised.
bool may_hold_nan(const HostTensor& tensor, int64_t begin, int64_t end) {
  const auto has_above = [&]<typename Bits>(Bits infinity) {
    Bits found = 0;
    for (int64_t i = begin; i < end; ++i) {
      Bits bits;
      std::memcpy(&bits, tensor.data() + i * sizeof(Bits), sizeof(Bits));
      found |= static_cast<Bits>((bits & std::numeric_limits<Bits>::max()) > infinity);
    }
    return found != 0;
  };
  if (tensor.held_bytes() < tensor.byte_count()) return true;
  switch (tensor.type()) {
    case ElementType::F16: return has_above(int16_t{0x7C00});
    case ElementType::BF16: return has_above(int16_t{0x7F80});
    case ElementType::F32: return has_above(int32_t{0x7F800000});
    default: return true;
  }
}

// An element that was left unwritten is NaN, and so is all that is expected from it.
std::optional<int64_t> any_nan(const HostTensor& tensor) {
  std::atomic<int64_t> found = -1;
  parallel_for(is_float(tensor.type()) ? tensor.element_count() : 0, 1 << 20, [&](int64_t begin, int64_t end) {
    if (found >= 0 || !may_hold_nan(tensor, begin, end)) return;
    for (int64_t i = begin; i < end && found.load(std::memory_order_relaxed) < 0; ++i) {
      if (std::isnan(tensor.real_at(i))) found = i;
    }
  });
  return found < 0 ? std::nullopt : std::optional(found.load());
}

}  // namespace

Expectation expect(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling,
                   const Premises& premises) {
  ir::check_sizes(op, arguments.sizes);
  Expectation expectation;
  on_deep_stack([&] {
    const Program program(op, arguments, premises);
    const int64_t allowance = std::min(kWorkOfAWiderSample, sampling.most_work / 4);
    for (const auto& [id, version] : program.results) {
      const ir::Tensor& tensor = op.tensors[id];
      const bool is_sampled = premises.intermediates.contains(id) && sampling.max_elements != INT64_MAX;
      const std::optional<int64_t> suspect = is_sampled ? any_nan(premises.intermediates.at(id)) : std::nullopt;
      const ElementType type = premises.intermediates.contains(id) ? premises.intermediates.at(id).type() : tensor.type;
      expectation.push_back(
          {id, tensor.name, type, version->shape,
           Sample(program, *version, sampling).take(allowance / std::ssize(program.results), suspect)});
    }
  });
  return expectation;
}

std::vector<HostTensor> interpret(const ir::Operator& op, const Arguments& arguments) {
  std::vector<HostTensor> results(ir::parameter_count(op));
  for (const ExpectedTensor& expected : expect(op, arguments)) {
    HostTensor& result = results[expected.parameter] = HostTensor(expected.type, expected.shape);
    for (const ExpectedElement& element : expected.elements) {
      if (is_float(expected.type)) result.set_real(element.position, element.real);
      if (!is_float(expected.type)) result.set_integer(element.position, element.integer);
    }
  }
  return results;
}

}  // namespace tilewright::reference
