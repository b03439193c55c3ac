#include "compiler/reference/exam.h"

#include <algorithm>
#include <numeric>

#include "compiler/reference/compare.h"

namespace tilewright::reference {
namespace {

constexpr int64_t kFairSample = 32;
// A pattern is worth its loss of variety once random inputs need more than this share of the work allowed.
constexpr int64_t kShareBeforePatterns = 8;
// Some operators cannot be computed from less than all of an input.
constexpr int64_t kWorkForEachElement = 16;

}  // namespace

bool Exam::is_complete() const {
  return std::ranges::all_of(expectation, [](const ExpectedTensor& tensor) {
    const int64_t count = std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
    return std::ssize(tensor.elements) >= std::min(count, kFairSample);
  });
}

Exam set_exam(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling, bool are_random) {
  const auto attempt = [&](const Pattern& pattern, int64_t most_work) {
    Exam exam{{are_random, pattern}};
    const Sampling limited{sampling.max_elements, sampling.seed, most_work};
    exam.expectation = expect(op, in_pattern(op, arguments, pattern), limited, exam.premises);
    return exam;
  };
  int64_t most_work = sampling.most_work;
  const std::vector<Pattern> patterns = patterns_for(op, arguments);
  if (patterns.empty()) {
    for (const HostTensor& tensor : arguments.tensors)
      most_work = std::max(most_work, kWorkForEachElement * tensor.element_count());
    return attempt({}, most_work);
  }
  const Exam plain = attempt({}, most_work / kShareBeforePatterns);
  if (plain.is_complete() || !are_random) return plain;
  for (const Pattern& pattern : patterns) {
    Exam exam = attempt(pattern, most_work);
    if (exam.is_complete() && strength_of(exam.expectation).blind_spot.empty()) return exam;
  }
  return plain;
}

}  // namespace tilewright::reference
