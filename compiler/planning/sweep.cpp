#include "compiler/planning/sweep.h"

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

using ir::Expr;

void transform(Sweep& sweep, const ir::Rewriter& change) {
  transform(sweep.nest, change);
  for (Expr& mask : sweep.masks) mask = change(mask);
  for (Total& total : sweep.totals) {
    for (Expr* part : {&total.name, &total.term, &total.shift, &total.operand}) {
      if (*part) *part = change(*part);
    }
  }
}

std::vector<Expr> scores_of(const Sweep& sweep) {
  std::vector<Expr> scores;
  for (const Total& total : sweep.totals) {
    for (const Expr& score : ir::outermost(total.term, [](const Expr& e) { return ir::is_reduction(e->op); }))
      add_distinct(scores, score);
  }
  return scores;
}

std::vector<Expr> keyed_operands(const Sweep& sweep) {
  std::vector<Expr> operands;
  for (const Expr& score : scores_of(sweep)) operands.push_back(score->term()->operands[1]);
  for (const Total& total : sweep.totals) {
    if (total.operand) operands.push_back(total.operand);
  }
  return operands;
}

Nest as_nest(const Sweep& sweep) {
  ir::ExprMap<Expr> reductions;
  for (const Total& total : sweep.totals) {
    Expr term = total.operand ? total.term * total.operand : total.term;
    if (total.peak >= 0) term = term * ir::unary(ir::Op::Exp, sweep.totals[total.peak].term);
    term = choose(all_of(sweep.masks), term, neutral_term(total.op));
    reductions[total.name] = ir::reduce(total.op, sweep.axis.index, sweep.axis.extent, term);
    if (total.shift) reductions[total.shift] = reductions[total.name];
  }
  Nest nest = sweep.nest;
  transform(nest, [&](const Expr& root) {
    return ir::replace_outermost(root, [&](const Expr& e) { return reductions.contains(e) ? reductions[e] : nullptr; });
  });
  return nest;
}

}  // namespace tilewright::planning
