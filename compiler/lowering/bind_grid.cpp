#include "compiler/lowering/calls.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"

namespace tilewright::lowering {
namespace {

class BindGrid : public hi::IRMutator {
 public:
  std::vector<std::pair<std::string, Expr>> loops;  // Outermost first.

 private:
  using IRMutator::visit;

  Stmt visit(const hi::LetStmt* op) override {
    lets_.push_back(op);
    Stmt body = mutate(op->body);
    lets_.pop_back();
    return hi::LetStmt::make(op->name, op->value, body);
  }

  Stmt visit(const hi::For* op) override {
    if ((op->for_type != hi::ForType::GPUBlock && op->for_type != hi::ForType::Parallel) || is_cluster_loop(op)) {
      return IRMutator::visit(op);
    }
    Expr extent = op->extent;
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
      extent = hi::substitute((*let)->name, (*let)->value, extent);
    loops.emplace_back(op->name, extent);
    return mutate(op->body);
  }

  std::vector<const hi::LetStmt*> lets_;
};

}  // namespace

bool is_cluster_loop(const hi::For* loop) {
  return loop->for_type == hi::ForType::GPUBlock && loop->name.ends_with(std::string(".") + kClusterLoop);
}

Stmt bind_grid(const Stmt& s, const Symbols& symbols, LoweredKernel& out) {
  BindGrid binder;
  const Stmt body = binder.mutate(s);
  out.blocks = plan::Formula::constant(out.cluster);
  for (const auto& [name, extent] : binder.loops) {
    out.blocks = plan::Formula::binary(plan::Formula::Kind::Multiply, out.blocks, symbols.to_formula(extent));
  }
  Sequence sequence;
  split_position(sequence, quotient(variable(kBlockNumber), out.cluster), binder.loops);
  return (sequence << body).done();
}

}  // namespace tilewright::lowering
