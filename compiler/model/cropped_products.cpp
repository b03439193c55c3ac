#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/passes.h"
#include "compiler/planning/inline_crops.h"

namespace tilewright::model {

using ir::Expr;

void split_cropped_products(Draft& draft) {
  const Flow flow(draft);
  ir::ExprSet written;
  for (const ir::Statement& statement : draft.statements) written.insert(statement.value);
  planning::inline_crops(draft.program, draft.statements,
                         [&](int let) { return !flow.constants[let] && flow.products[flow.first_writes[let]]; });
  // As lets, the products are grouped like any others.
  for (ir::Statement statement : std::exchange(draft.statements, {})) {
    ir::ExprMap<Expr> lets;
    const int line = ir::line_of(statement.value);
    const ir::Rewriter named = [&](const Expr& sum) -> Expr {
      if (!ir::is_reduction(sum->op)) return nullptr;
      if (!lets.contains(sum)) {
        const std::string name = draft.tensor(statement.target).name;
        lets[sum] = draft.add_let(name, sum->type, loops_used(sum, statement.loops), sum);
      }
      return lets[sum];
    };
    if (!written.contains(statement.value))
      statement.value = ir::on_line(ir::replace_outermost(statement.value, named), line);
    draft.statements.push_back(std::move(statement));
  }
}

}  // namespace tilewright::model
