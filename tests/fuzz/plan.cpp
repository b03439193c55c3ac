#include <algorithm>
#include <stdexcept>

#include "runtime/error.h"
#include "runtime/plan/evaluate.h"
#include "runtime/plan/text.h"
#include "tests/fuzz/fuzz.h"

using namespace tilewright;

// The first line is a signature, and the rest is a plan.
void fuzz(const std::string& input) try {
  const size_t line_end = std::min(input.find('\n'), input.size());
  const plan::Signature signature = plan::parse_signature(input.substr(0, line_end));
  const plan::Plan parsed = plan::parse_plan(input.substr(std::min(line_end + 1, input.size())), signature);

  const std::vector<int64_t> sizes(signature.sizes.size(), plan::kMaxExtent);
  const std::vector<plan::Operand> operands(signature.parameters.size());
  plan::first_broken(parsed.preconditions, {sizes, operands});
  for (const plan::Launch& launch : parsed.launches) plan::evaluate(launch.blocks, {sizes, operands});
  const std::string text = plan::to_text(parsed);
  if (plan::to_text(plan::parse_plan(text, signature)) != text) throw std::logic_error("a plan does not read back");
} catch (const runtime::Error&) {
  return;
}
