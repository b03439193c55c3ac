#include "compiler/reference/reference.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "compiler/ir/signature.h"
#include "compiler/reference/evaluator.h"
#include "compiler/reference/parallel.h"
#include "compiler/reference/sampling.h"

namespace tilewright::reference {
namespace {

// A sample grows in rounds that double it, until one takes this many terms: about a second of one core.
constexpr int64_t kMostWorkInRound = 1 << 25;
constexpr int64_t kLeastSample = 16;
constexpr int64_t kLeastWorkToShare = 2048;

// Fills in the elements at their positions, and gives the work that it took.
int64_t evaluate_round(const Program& program, const Version& version, std::span<ExpectedElement> elements,
                       int64_t least_grain) {
  std::ranges::sort(elements, {}, &ExpectedElement::position);
  const auto count = static_cast<int64_t>(elements.size());
  std::atomic<int64_t> work = 0;
  parallel_for(count, count / 64 + least_grain, [&](int64_t begin, int64_t end) {
    Evaluator evaluator(program);
    for (ExpectedElement& element : elements.subspan(begin, end - begin)) {
      const Estimate estimate = evaluator.element(version, element.position);
      if (is_float(version.type)) element.real = estimate.real;
      if (!is_float(version.type)) element.integer = estimate.integer;
      element.bound = estimate.error;
    }
    work += evaluator.work();
  });
  return work;
}

std::vector<ExpectedElement> expected_elements(const Program& program, const Version& version,
                                               const Sampling& sampling) {
  std::vector<ExpectedElement> elements;
  for (int64_t position : sample_positions(version.shape, sampling.max_elements, sampling.seed)) {
    elements.push_back({position});
  }
  const bool may_stop = sampling.max_elements != INT64_MAX;
  const auto count = static_cast<int64_t>(elements.size());
  // The first element has all the cores to itself, for what every element depends on.
  for (int64_t done = 0, least_grain = 1; done < count;) {
    const int64_t end = std::min(count, done == 0 ? 1 : may_stop ? std::max(2 * done, kLeastSample) : count);
    const int64_t work = evaluate_round(program, version, std::span(elements).subspan(done, end - done), least_grain);
    least_grain = 1 + kLeastWorkToShare / (1 + work / (end - done));
    done = end;
    if (!may_stop || done < kLeastSample || work < kMostWorkInRound) continue;
    elements.resize(done);
    break;
  }
  std::ranges::sort(elements, {}, &ExpectedElement::position);
  return elements;
}

}  // namespace

Expectation expect(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling) {
  ir::check_sizes(op, arguments.sizes);
  Expectation expectation;
  on_deep_stack([&] {
    const Program program(op, arguments);
    for (int id = 0; id < ir::parameter_count(op); ++id) {
      const ir::Tensor& tensor = op.tensors[id];
      if (!is_written(tensor.role)) continue;
      const Version& version = *program.latest[id];
      expectation.push_back(
          {id, tensor.name, tensor.type, version.shape, expected_elements(program, version, sampling)});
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
