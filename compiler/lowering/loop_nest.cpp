// Small repairs to the loop nest that Halide builds, for what a Func cannot say.
#include <utility>

#include "compiler/lowering/calls.h"
#include "compiler/lowering/passes.h"
#include "compiler/lowering/rounds.h"

namespace tilewright::lowering {
namespace {

class SetLoopExtents : public hi::IRMutator {
 public:
  explicit SetLoopExtents(const Kernel& kernel) : kernel_(kernel) {}

 private:
  using IRMutator::visit;

  Stmt visit(const hi::For* op) override {
    const auto found = kernel_.loop_extents.find(op->name);
    if (found == kernel_.loop_extents.end()) return IRMutator::visit(op);
    return repeat(op->name, found->second, mutate(op->body), op->for_type);
  }

  Expr visit(const hi::Call* op) override { return op->name == kOverDomain ? op->args[0] : IRMutator::visit(op); }

  const Kernel& kernel_;
};

constexpr const char* kHiddenSelect = "hidden_select";

class HideSelects : public hi::IRMutator {
  using IRMutator::visit;

  Expr visit(const hi::Select* op) override {
    return hi::Call::make(op->type, kHiddenSelect,
                          {mutate(op->condition), mutate(op->true_value), mutate(op->false_value)},
                          hi::Call::PureExtern);
  }
};

class RevealSelects : public hi::IRMutator {
  using IRMutator::visit;

  Expr visit(const hi::Call* op) override {
    if (op->name != kHiddenSelect) return IRMutator::visit(op);
    return hi::Select::make(mutate(op->args[0]), mutate(op->args[1]), mutate(op->args[2]));
  }
};

class ExtractStores : public hi::IRMutator {
 public:
  explicit ExtractStores(const Kernel& kernel) : root_(kernel.root.name()) {}

 private:
  using IRMutator::visit;

  Stmt visit(const hi::Provide* op) override {
    Sequence sequence;
    Expr value = op->values[0];
    for (const hi::Let* let = nullptr; (let = value.as<hi::Let>()); value = Expr(let->body)) {
      sequence.let_exactly(let->name, let->value);
    }
    if (const Stmt update = as_overwrite(value); update.defined()) return (sequence << update).done();
    const hi::Call* stores = as_stores(value);
    if (!stores) return op->name == root_ ? hi::Evaluate::make(0) : op;
    const auto* previous = stores->args[0].as<hi::Call>();
    const bool carries = !previous || previous->name != op->name;
    const Expr result = carries ? sequence.let("carried", stores->args[0]) : Expr();
    sequence << hi::Evaluate::make(stores_call(0, {stores->args.begin() + 1, stores->args.end()}));
    if (carries) sequence << hi::Provide::make(op->name, {result}, op->args, op->predicate);
    return sequence.done();
  }

  // Halide checks the root's bounds against a buffer that does not exist.
  Stmt visit(const hi::AssertStmt*) override { return hi::Evaluate::make(0); }

  // It also leaves markers for passes that do not run here.
  Stmt visit(const hi::Evaluate*) override { return hi::Evaluate::make(0); }

  std::string root_;
};

class PrivatizeRegisters : public hi::IRMutator {
 public:
  explicit PrivatizeRegisters(const Environment& env) : env_(env) {}

 private:
  using IRMutator::visit;

  bool is_over_threads(const std::string& func, size_t dimension) const {
    const std::string& name = env_.at(func).args()[dimension];
    return name == kLaneArgument || name == kClusterLoop;
  }

  std::vector<Expr> position(const std::string& func, std::vector<Expr> coordinates) const {
    for (size_t i = 0; i < coordinates.size(); ++i)
      coordinates[i] = is_over_threads(func, i) ? 0 : hi::simplify(coordinates[i] - regions_.at(func)[i].min);
    return coordinates;
  }

  Stmt visit(const hi::Realize* op) override {
    Halide::Region region = regions_[op->name] = op->bounds;
    for (size_t i = 0; i < region.size(); ++i) region[i] = {0, is_over_threads(op->name, i) ? 1 : region[i].extent};
    return hi::Realize::make(op->name, op->types, op->memory_type, region, op->condition, mutate(op->body));
  }

  Stmt visit(const hi::For* op) override {
    const bool is_expanded = op->for_type == hi::ForType::Unrolled || op->for_type == hi::ForType::Vectorized;
    if (!is_expanded || hi::is_const(op->min)) return IRMutator::visit(op);
    const Stmt body = hi::substitute(op->name, op->min + variable(op->name), op->body);
    return repeat(op->name, op->extent, mutate(body), op->for_type);
  }

  Stmt visit(const hi::Provide* op) override {
    return hi::Provide::make(op->name, mutate(op->values), position(op->name, op->args), op->predicate);
  }

  Expr visit(const hi::Call* op) override {
    if (op->call_type != hi::Call::Halide) return IRMutator::visit(op);
    return hi::Call::make(op->type, op->name, position(op->name, op->args), op->call_type, op->func, op->value_index);
  }

  std::map<std::string, Halide::Region> regions_;
  const Environment& env_;
};

class PeelLastRounds : public hi::IRMutator {
  using IRMutator::visit;

  Stmt visit(const hi::For* op) override {
    constexpr int kManyRounds = 8;
    const bool outer_has_loops = std::exchange(has_loops_, false);
    Stmt result = IRMutator::visit(op);
    if (op->for_type == hi::ForType::Serial && !has_loops_ && hi::is_const_zero(op->min) &&
        hi::as_const_int(op->extent) >= kManyRounds) {
      result = hi::Block::make(repeat(op->name, op->extent - 1, op->body),
                               hi::substitute(op->name, op->extent - 1, op->body));
    }
    has_loops_ = has_loops_ || outer_has_loops ||
                 (op->for_type != hi::ForType::Unrolled && op->for_type != hi::ForType::Vectorized);
    return result;
  }

  bool has_loops_ = false;
};

}  // namespace

Stmt set_loop_extents(const Stmt& s, const Kernel& kernel) { return SetLoopExtents(kernel).mutate(s); }
Stmt reveal_selects(const Stmt& s) { return RevealSelects().mutate(s); }

void hide_selects(Environment& env) {
  HideSelects mutator;
  for (auto& [name, function] : env) function.mutate(&mutator);
}

Stmt extract_stores(const Stmt& s, const Kernel& kernel) { return ExtractStores(kernel).mutate(s); }
Stmt peel_last_rounds(const Stmt& s) { return PeelLastRounds().mutate(s); }
Stmt privatize_registers(const Stmt& s, const Environment& env) { return PrivatizeRegisters(env).mutate(s); }

}  // namespace tilewright::lowering
