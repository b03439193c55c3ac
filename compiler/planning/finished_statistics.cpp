#include "compiler/planning/finished_statistics.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/settled.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// With fewer, even a launch that the value might need would take longer.
constexpr double kFewestRepeats = 1 << 20;

class StatisticFinisher {
 public:
  StatisticFinisher(Program& program, const ir::Statements& statements)
      : program_(program), statements_(statements), settled_(program, statements) {}

  ir::Statements rewritten() {
    for (ir::Statement statement : statements_) {
      if (statement.kind == ir::Statement::Kind::Define) statement.value = visit(statement.value, statement.loops);
      result_.push_back(statement);
      ++position_;
    }
    return std::move(result_);
  }

 private:
  bool reads_total(const Expr& expr) const {
    const int64_t source = is_read(expr) ? settled_.last_write(expr->id) : -1;
    return source >= 0 && has_reduction(statements_[source].value);
  }

  // `root` is evaluated for each turn of `loops`.
  Expr visit(const Expr& root, const std::vector<ir::Loop>& loops) {
    Bounds bounds(program_);
    bounds.bind(loops);
    const double turns = bounds.most(extents_of(loops));
    std::vector<ir::Loop> along;  // What neighbours in memory differ by.
    for (const Expr& part : outermost(root, [](const Expr& e) { return is_read(e) || ir::is_reduction(e->op); })) {
      if (turns >= kFewestRepeats && is_read(part) && !reads_total(part) &&
          bounds.most(extents_of(loops_used(part, loops))) == turns) {
        along = joined(std::move(along), loops_used(part->operands.back(), loops));
      }
    }
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!has_reduction(expr) && loops_used(expr, along).empty()) return expr;
      if (ir::is_reduction(expr->op)) {
        if (ir::is_ranked(expr->op) || !ir::is_size_expr(expr->extent())) return expr;
        return ir::with_operands(expr,
                                 {expr->extent(), visit(expr->term(), joined(loops, {{expr->id, expr->extent()}}))});
      }
      const bool is_broadcast = bounds.most(extents_of(loops_used(expr, loops))) * kLongReduction <= turns;
      return is_broadcast && is_float(expr->type) && !has_reduction(expr) && is_slow_to_repeat(expr) &&
                     settled_.holds_at(expr, position_)
                 ? stored(expr, bounds)
                 : nullptr;
    });
  }

  // In the shape of a total that it reads. Null where none tells all of its elements apart.
  Expr stored(const Expr& value, Bounds& bounds) {
    for (const Expr& total : outermost(value, [&](const Expr& expr) { return reads_total(expr); })) {
      const std::vector<Expr> shape = program_.tensor(total->id).shape;
      if (!is_number(bounds.simplify(in_range(total->operands, shape)), 1)) continue;
      const std::vector<ir::Loop> loops = loops_for(shape);
      const Expr general = replace_outermost(value, [&](const Expr& expr) -> Expr {
        const auto axis = std::ranges::find_if(total->operands, [&](const Expr& at) { return ir::equal(at, expr); });
        return axis == total->operands.end() ? nullptr : ir::index(loops[axis - total->operands.begin()].index);
      });
      if (loops_used(general, loops).size() < std::max(general->free_indices.size(), loops.size())) continue;
      if (!tensors_.contains(general)) {
        const int tensor = tensors_[general] = program_.add_temporary("finished", value->type, shape);
        const std::vector<ir::Loop> own = program_.loops_over(shape);
        std::map<int, Expr> renamed;
        for (size_t i = 0; i < loops.size(); ++i) renamed[loops[i].index] = ir::index(own[i].index);
        result_.push_back(program_.define(tensor, own, ir::substitute(general, renamed)));
      }
      return program_.read(tensors_.at(general), total->operands);
    }
    return nullptr;
  }

  // The same for equal shapes, so that equal values compare equal.
  std::vector<ir::Loop> loops_for(const std::vector<Expr>& shape) {
    const auto known = std::ranges::find_if(
        shapes_, [&](const std::vector<ir::Loop>& loops) { return same_values(extents_of(loops), shape); });
    return known != shapes_.end() ? *known : shapes_.emplace_back(program_.loops_over(shape));
  }

  Program& program_;
  const ir::Statements& statements_;
  const Settled settled_;
  ir::Statements result_;
  int64_t position_ = 0;
  std::vector<std::vector<ir::Loop>> shapes_;
  ir::ExprMap<int> tensors_;
};

}  // namespace

bool is_slow_to_repeat(const Expr& root) {
  return ir::any_node(root, [](const Expr& expr) {
    return is_float(expr->type) && (expr->op == Op::Div || (expr->op >= Op::Exp && expr->op <= Op::Expm1));
  });
}

void finish_statistics(Program& program, ir::Statements& statements) {
  if (program.target.is_host() || !program.dense) return;
  statements = StatisticFinisher(program, statements).rewritten();
}

}  // namespace tilewright::planning
