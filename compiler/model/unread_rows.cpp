#include <algorithm>

#include "compiler/ir/lines.h"
#include "compiler/ir/signature.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;

// The statements that change are pieces of their own to tune, which fewer rows do not repay.
constexpr int64_t kLeastUnreadRows = 128;

// The one place on an axis of `let` at which all of `reads` lie, or null.
Expr only_place(const Draft& draft, int let, size_t axis, const std::vector<Expr>& reads) {
  const Expr& place = reads[0]->operands[axis];
  const Expr extent = draft.tensor(let).shape[axis];
  const auto is_there = [&](const Expr& read) { return planning::same_value(read->operands[axis], place); };
  const int64_t fewest =
      extent->op == ir::Op::Size ? draft.smallest[extent->id] : planning::constant_of(extent).value_or(0);
  const bool is_inside = planning::same_value(place, extent - 1)
                             ? fewest > 0
                             : planning::constant_of(place) >= 0 && planning::constant_of(place) < fewest;
  const bool gains = ir::try_evaluate_size(extent, draft.largest) >= kLeastUnreadRows;
  return is_inside && gains && std::ranges::all_of(reads, is_there) ? place : nullptr;
}

// That gives 0 while its bound uses an index, and would be an error once the bound is one of sizes alone.
bool may_choose_among_nothing(const ir::Statement& statement) {
  return ir::any_node(statement.expressions(), [](const Expr& expr) {
    return ir::is_arg_reduction(expr->op) && expr->extent()->op != ir::Op::Size &&
           !planning::constant_of(expr->extent());
  });
}

void drop_axis(Draft& draft, const Flow& flow, int let, size_t axis, const Expr& place) {
  ir::Statement& definition = draft.statements[flow.definitions[let]];
  const ir::Tensor whole = draft.tensor(let);
  const auto without = [&](auto list) {
    list.erase(list.begin() + static_cast<ptrdiff_t>(axis));
    return list;
  };
  const int row = draft.program.add_temporary(whole.name, whole.type, without(whole.shape));
  const Expr value = ir::substitute(definition.value, {{definition.loops[axis].index, place}});
  definition = draft.program.define(row, without(definition.loops), ir::on_line(value, ir::line_of(definition.value)));
  for (int reader : flow.readers[let]) {
    transform(draft.statements[reader], [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        return is_read_of(expr, let) ? draft.program.read(row, without(expr->operands)) : expr;
      });
    });
  }
}

}  // namespace

void drop_unread_rows(Draft& draft) {
  const Flow flow(draft);
  for (size_t i = draft.statements.size(); i-- > 0;) {
    const int let = draft.statements[i].target;
    if (!flow.is_value(let) || flow.constants[let]) continue;
    if (may_choose_among_nothing(draft.statements[i])) continue;
    std::vector<Expr> reads;
    for (int reader : flow.readers[let])
      reads = planning::joined(std::move(reads), reads_of(draft.statements[reader], let));
    for (size_t axis = 0; !reads.empty() && axis < reads[0]->operands.size(); ++axis) {
      const Expr place = only_place(draft, let, axis, reads);
      if (!place) continue;
      drop_axis(draft, flow, let, axis, place);
      break;
    }
  }
}

}  // namespace tilewright::model
