#include "compiler/planning/regroup_sums.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/factors.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/nest.h"
#include "compiler/planning/product_forms.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// A further launch and its temporary must spare this share of the terms.
constexpr double kLeastRegroupingGain = 16;
constexpr int kDeepestSummand = 3;

class Regrouper {
 public:
  Regrouper(const Program& program, std::vector<ir::Loop> rows)
      : program_(program), rows_(std::move(rows)), bounds_(program) {}

  Expr regrouped(const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!has_reduction(expr) || ir::is_ranked(expr->op)) return expr;
      if (!ir::is_reduction(expr->op)) return nullptr;
      if (expr->op == Op::Sum && is_float(expr->type)) {
        const GuardedSum sum = GuardedSum::of(expr);
        if (Expr products = as_summands(sum, kDeepestSummand)) return products;
        if (Expr chain = as_chain(sum)) return chain;
      }
      Regrouper inside(program_, joined(rows_, {{expr->id, expr->extent()}}));
      return ir::with_operands(expr, {expr->extent(), inside.regrouped(expr->term())});
    });
  }

 private:
  // Null unless each summand is a product, or is the same along some row and so costs little.
  Expr as_summands(const GuardedSum& sum, int depth) {
    const Expr& term = sum.term;
    const bool selects = term->op == Op::Where && orders_integers(term->operands[0]);
    if (depth == 0 || (!selects && term->op != Op::Add && term->op != Op::Sub)) return nullptr;
    std::array<Expr, 2> parts;
    bool has_product = false;
    for (int side = 0; side < 2; ++side) {
      GuardedSum part = sum;
      part.term = term->operands[side + (selects ? 1 : 0)];
      if (selects) part.guards.push_back(side == 0 ? term->operands[0] : negated(term->operands[0]));
      parts[side] = as_summands(part, depth - 1);
      if (parts[side] || is_unrounded_product(part)) {
        has_product = true;
      } else if (turns(loops_used(part.term, rows_)) * kLeastRegroupingGain > turns(loops_used(term, rows_))) {
        return nullptr;
      }
      if (!parts[side]) parts[side] = part.expr();
    }
    return !has_product ? nullptr : term->op == Op::Sub ? parts[0] - parts[1] : parts[0] + parts[1];
  }

  // The language lets no operand of a summand be rounded, nor its terms be cut short as 8-bit floats' are.
  bool is_unrounded_product(GuardedSum sum) const {
    sum.guards.clear();
    const Expr whole = sum.expr();
    sum = GuardedSum::of(whole);
    if (whole->type == ElementType::F32) {
      const std::vector<Expr> operands = varying(factors_of(sum.term), sum.loops);
      if (operands.size() != 2 || half_type_of(program_, operands[0]) != half_type_of(program_, operands[1]) ||
          fp8_factors(program_, sum.term)) {
        return false;
      }
    }
    return is_product(program_, whole, loops_used(whole, rows_));
  }

  // With three factors, an operand is a computed one however they are taken.
  Expr as_chain(const GuardedSum& sum) {
    if (sum.term->type != ElementType::F32 || !sum.guards.empty() || sum.loops.size() < 2 ||
        !std::ranges::all_of(extents_of(joined(rows_, sum.loops)), ir::is_size_expr)) {
      return nullptr;
    }
    const std::vector<Expr> factors = factors_of(sum.term);
    const Expr chain = varying(factors, sum.loops).size() > 2 ? with_cheapest_first(sum.loops, factors) : nullptr;
    // An inner sum over nothing would meet the other factors, which may be infinite.
    Masks has_terms;
    for (const ir::Loop& loop : sum.loops) has_terms.push_back(bounds_.simplify(less(ir::integer(0), loop.extent)));
    return chain ? guarded(has_terms, chain) : nullptr;
  }

  // Sums the factors of one loop first. Null where no loop gains enough by that.
  Expr with_cheapest_first(const std::vector<ir::Loop>& loops, const std::vector<Expr>& factors) {
    const auto any = [](const Expr&) { return true; };
    const std::vector<ir::Loop> rows = loops_used(product_of(factors, any), rows_);
    double least = turns(joined(rows, loops));
    const double allowed = least / kLeastRegroupingGain;
    std::vector<ir::Loop> best_loops;
    std::vector<Expr> best_factors;
    for (const ir::Loop& loop : loops) {
      std::vector<Expr> rest = factors;
      if (std::erase_if(rest, [&](const Expr& factor) { return uses_index(factor, loop.index); }) < 2) continue;
      const std::vector<ir::Loop> later = loops_used(product_of(rest, any), loops);
      GuardedSum first{loops, {}, product_of(factors, [&](const Expr& own) { return uses_index(own, loop.index); })};
      std::erase_if(first.loops, [&](const ir::Loop& own) { return is_loop_of(later, own.index); });
      const double results = turns(loops_used(first.term, joined(rows, later)));
      const double terms = results * turns(first.loops);
      if (later.empty() || results > kMaxStoredElements || terms >= least ||
          terms + turns(joined(rows, later)) > allowed) {
        continue;
      }
      least = terms;
      best_loops = later;
      best_factors = joined({first.expr()}, rest);
    }
    if (best_loops.empty()) return nullptr;
    const Expr chain = with_cheapest_first(best_loops, best_factors);
    return chain ? chain : GuardedSum{best_loops, {}, product_of(best_factors, any)}.expr();
  }

  static std::vector<Expr> varying(std::vector<Expr> factors, const std::vector<ir::Loop>& loops) {
    std::erase_if(factors, [&](const Expr& factor) { return loops_used(factor, loops).empty(); });
    return factors;
  }

  double turns(const std::vector<ir::Loop>& loops) { return bounds_.most(extents_of(loops)); }

  const Program& program_;
  std::vector<ir::Loop> rows_;
  Bounds bounds_;
};

}  // namespace

void regroup_sums(const Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  for (ir::Statement& statement : statements) {
    if (statement.kind == ir::Statement::Kind::Define)
      statement.value = Regrouper(program, statement.loops).regrouped(statement.value);
  }
}

}  // namespace tilewright::planning
