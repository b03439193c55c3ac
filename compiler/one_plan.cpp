#include "compiler/one_plan.h"

#include <fmt/format.h>

#include "compiler/error.h"
#include "compiler/ir/signature.h"

namespace tilewright {
namespace {

// A gradient may be larger than the limits, which its operator has met.
bool exceeds_plan(const ir::Operator& op, int most_statements) {
  return op.name.find('.') == std::string::npos &&
         (ir::parameter_count(op) > kMaxPlanParameters || std::ssize(op.statements) > most_statements);
}

}  // namespace

bool is_model(const ir::Operator& op) { return exceeds_plan(op, kMaxUncutStatements); }

void require_one_plan(const ir::Operator& op, std::string_view what) {
  if (!exceeds_plan(op, kMaxPlanStatements)) return;
  throw UserError(fmt::format(
      "`{}` has {} parameters and {} statements, and the limits for {} are {} and {}; name an operator for "
      "one of its layers, since only `tune` and `explain` cut a model into pieces, and not its gradient",
      op.name, ir::parameter_count(op), op.statements.size(), what, kMaxPlanParameters, kMaxPlanStatements));
}

}  // namespace tilewright
