#include <unordered_map>
#include <utility>

#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

class Cutter {
 public:
  Cutter(Program& program, const std::vector<ir::Loop>& loops, ir::Statements& out)
      : program_(program), loops_(loops), out_(out) {}

  // A reduction stays whole, since its term has an index that the statement lacks.
  Expr with_short_operands(const Expr& expr) {
    if (ir::is_reduction(expr->op)) return expr;
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(shortened(operand));
    return ir::with_operands(expr, std::move(operands));
  }

 private:
  Expr shortened(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    const Expr value = with_short_operands(expr);
    return done_[expr] = node_count(value) > kMaxFusedNodes ? stored(value) : value;
  }

  Expr stored(const Expr& value) {
    const std::vector<ir::Loop> used = loops_used(value, loops_);
    const int tensor = program_.add_temporary("piece", value->type, extents_of(used));
    out_.push_back(program_.define(tensor, used, value));
    return program_.read(tensor, indices_of(used));
  }

  Program& program_;
  const std::vector<ir::Loop>& loops_;
  ir::Statements& out_;
  std::unordered_map<Expr, Expr> done_;
};

}  // namespace

void cut_long_definitions(Program& program, ir::Statements& statements) {
  for (ir::Statement& statement : std::exchange(statements, {})) {
    if (statement.kind == ir::Statement::Kind::Define && node_count(statement.value) > kMaxFusedNodes) {
      statement.value = Cutter(program, statement.loops, statements).with_short_operands(statement.value);
    }
    statements.push_back(std::move(statement));
  }
}

}  // namespace tilewright::planning
