#include <algorithm>
#include <cmath>

#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::lowering {
namespace {

// The L2 cache takes the hints for one line in turn, so a tensor that many warps share would hold them all up.
constexpr double kMostHintsForLine = 32;

std::set<std::string> tensors_to_hint(const Symbols& symbols) {
  constexpr double kResultsOfWarp = 256;
  constexpr double kLineBytes = 128;
  const planning::Program& program = symbols.program();
  planning::Bounds bounds(program);
  double results = 0;
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.tensor >= 0) results = std::max(results, bounds.most(program.tensor(symbol.tensor).shape));
  }
  std::set<std::string> names;
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.tensor < 0) continue;
    const double lines = std::ceil(bounds.most(planning::unit_shape(program, symbol.tensor)) *
                                   symbols.unit_type(symbol.tensor).bytes() / kLineBytes);
    if (results / kResultsOfWarp <= kMostHintsForLine * lines) names.insert(symbol.name);
  }
  return names;
}

// Keeps of a statement only what it takes to compute the addresses of its loads, where they depend on no memory.
class WarmCache : public hi::IRVisitor {
 public:
  explicit WarmCache(const Symbols& symbols) : hinted_(tensors_to_hint(symbols)) {}

  Stmt hints_for(const Stmt& s) {
    const hi::ScopedValue outer(hints_, Sequence());
    s.accept(this);
    return hints_.done();
  }

 private:
  using IRVisitor::visit;

  bool is_known(const Expr& expr) const { return hi::is_pure(expr) && !hi::expr_uses_vars(expr, unknown_); }

  void visit(const hi::LetStmt* op) override {
    if (is_known(op->value)) {
      hints_ << hi::LetStmt::make(op->name, op->value, hints_for(op->body));
    } else {
      const hi::ScopedBinding<> binding(unknown_, op->name);
      IRVisitor::visit(op);
    }
  }

  void visit(const hi::Let* op) override {
    const hi::ScopedBinding<> binding(unknown_, op->name);
    IRVisitor::visit(op);
  }

  void visit(const hi::For* op) override {
    if (op->for_type == hi::ForType::Unrolled) {
      hints_ << hi::For::make(op->name, op->min, op->extent, op->for_type, op->partition_policy, op->device_api,
                              hints_for(op->body));
    }
  }

  void visit(const hi::IfThenElse* op) override {
    if (is_known(op->condition)) hints_ << when(op->condition, hints_for(op->then_case));
  }

  void visit(const hi::Call* op) override {
    if (!op->is_intrinsic(hi::Call::if_then_else)) return IRVisitor::visit(op);
    const auto* uniform = op->args[0].as<hi::Broadcast>();
    const Expr& condition = uniform ? uniform->value : op->args[0];
    if (condition.type().is_scalar() && is_known(condition))
      hints_ << when(condition, hints_for(hi::Evaluate::make(op->args[1])));
  }

  void visit(const hi::Load* op) override {
    const Expr& first = op->index.as<hi::Ramp>() ? op->index.as<hi::Ramp>()->base : op->index;
    if (!hinted_.contains(op->name) || !first.type().is_scalar() || !is_known(first)) return;
    hints_ << prefetch_to_cache(op->name, first * op->type.bytes());
  }

  std::set<std::string> hinted_;
  Sequence hints_;
  hi::Scope<> unknown_;
};

}  // namespace

Stmt warm_cache(const Stmt& s, Symbols& symbols) {
  // Only the first blocks start before the previous kernel has ended.
  const Expr resident = symbols.formula("resident", plan::Formula::leaf(plan::Formula::Kind::ResidentClusters));
  return when(variable(kBlockNumber) < resident, WarmCache(symbols).hints_for(s));
}

}  // namespace tilewright::lowering
