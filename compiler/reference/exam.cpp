#include "compiler/reference/exam.h"

#include <algorithm>
#include <numeric>

#include "compiler/reference/compare.h"

namespace tilewright::reference {
namespace {

constexpr int64_t kFairSample = 32;
// A pattern is worth its loss of variety once random inputs need more than this share of the work allowed.
constexpr int64_t kShareBeforePatterns = 16;
// Some operators cannot be computed from less than all of an input.
constexpr int64_t kWorkForEachElement = 16;

bool is_blind(const Exam& exam) { return !strength_of(exam.expectation).blind_spot.empty(); }

bool has_every_result(const Exam& exam) {
  return std::ranges::none_of(exam.expectation, [](const ExpectedTensor& tensor) { return tensor.elements.empty(); });
}

// A result of rank 0, such as a loss, is likely to need every element of the inputs.
int64_t least_work_of_a_total(const ir::Operator& op, const Arguments& arguments) {
  const auto is_total = [](const ir::Tensor& tensor) {
    return tensor.role == ir::Role::Output && tensor.shape.empty();
  };
  int64_t elements = 0;
  for (const HostTensor& tensor : arguments.tensors) elements += tensor.element_count();
  return std::ranges::any_of(op.tensors, is_total) ? 2 * elements : 0;
}

}  // namespace

bool Exam::is_complete() const {
  return std::ranges::all_of(expectation, [](const ExpectedTensor& tensor) {
    const int64_t count = std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
    return std::ssize(tensor.elements) >= std::min(count, kFairSample);
  });
}

Exam set_exam(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling, bool are_random) {
  const auto exam_on = [&](const Pattern& pattern, int64_t most_work) {
    Exam exam{{are_random, pattern}};
    const Sampling limited{sampling.max_elements, sampling.seed, most_work};
    exam.expectation = expect(op, in_pattern(op, arguments, pattern), limited, exam.premises);
    return exam;
  };
  const auto attempt = [&](Pattern pattern, int64_t most_work) {
    Exam exam = exam_on(pattern, most_work);
    if (!are_random || !has_every_result(exam) || !is_blind(exam)) return exam;
    pattern.made_positive = input_to_make_positive(op, arguments);
    if (pattern.made_positive < 0) return exam;
    Exam other = exam_on(pattern, most_work);
    return is_blind(other) ? exam : other;
  };

  if (const std::vector<Pattern> patterns = patterns_for(op, arguments); !patterns.empty()) {
    const int64_t plain_work = sampling.most_work / kShareBeforePatterns;
    const bool is_linear = patterns[0].thinned >= 0;
    const bool is_hopeless = are_random && !is_linear && least_work_of_a_total(op, arguments) > plain_work;
    Exam best = attempt({}, is_hopeless ? 0 : plain_work);
    if (best.is_complete() || !are_random) return best;
    for (const Pattern& pattern : patterns) {
      Exam exam = attempt(pattern, sampling.most_work);
      if (is_blind(exam)) continue;
      if (exam.is_complete()) return exam;
      if (is_blind(best)) best = std::move(exam);
    }
    if (is_linear) return best;  // Where a few rows were too much, all of them are.
  }
  int64_t most_work = sampling.most_work;
  for (const HostTensor& tensor : arguments.tensors)
    most_work = std::max(most_work, kWorkForEachElement * tensor.element_count());
  return attempt({}, most_work);
}

}  // namespace tilewright::reference
