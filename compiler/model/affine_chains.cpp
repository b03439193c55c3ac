#include <algorithm>
#include <utility>

#include "compiler/ir/lines.h"
#include "compiler/model/indices.h"
#include "compiler/model/passes.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;

// x * scale + shift
struct Affine {
  Expr x;
  Expr scale;
  Expr shift;
  int tensors = 0;  // How many of its steps read one.
};

// Through the constants that vary along one index at most.
Affine as_affine(const Flow& flow, const Expr& expr) {
  const bool is_step = expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Mul;
  for (int side = 1; is_step && side >= (expr->op == Op::Sub ? 1 : 0); --side) {
    const Expr& by = expr->operands[side];
    if (by->free_indices.size() > 1 || has_reduction(by) || !flow.is_constant(by)) continue;
    Affine chain = as_affine(flow, expr->operands[1 - side]);
    if (expr->op == Op::Mul) chain.scale = chain.scale * by;
    if (chain.shift) {
      chain.shift = ir::binary(expr->op, chain.shift, by);
    } else if (expr->op != Op::Mul) {
      chain.shift = expr->op == Op::Add ? by : ir::unary(Op::Neg, by);
    }
    chain.tensors += planning::has_read(by) ? 1 : 0;
    return chain;
  }
  return {expr, ir::number(1, expr->type)};
}

}  // namespace

void fold_affine_chains(Draft& draft) {
  const Flow flow(draft);
  for (ir::Statement statement : std::exchange(draft.statements, {})) {
    const int line = ir::line_of(statement.value);
    const ir::Rewriter folded = [&](const Expr& expr) -> Expr {
      if (expr->type != ElementType::F32) return nullptr;
      const Affine chain = as_affine(flow, expr);
      if (chain.tensors <= 2 || !chain.shift || flow.is_constant(chain.x)) return nullptr;
      const Expr both = chain.scale + chain.shift;
      const std::vector<ir::Loop> channel = loops_used(both, Indices(draft.program, statement).loops());
      if (both->free_indices.size() != 1 || channel.size() != 1 || !planning::constant_of(channel[0].extent) ||
          planning::constant_of(channel[0].extent) < 0) {
        return nullptr;
      }
      const auto prepared = [&](const char* name, const Expr& value) {
        if (!planning::has_read(value)) return value;
        Expr read = draft.add_let(name, value->type, channel, ir::on_line(value, line));
        draft.pinned.insert(read->id);
        return read;
      };
      const Expr scale = prepared("scale", chain.scale);
      const Expr shift = prepared("shift", chain.shift);
      return ir::replace_outermost(chain.x, folded) * scale + shift;
    };
    if (!flow.constants[statement.target])
      statement.value = ir::on_line(replace_outermost(statement.value, folded), line);
    draft.statements.push_back(std::move(statement));
  }
}

}  // namespace tilewright::model
