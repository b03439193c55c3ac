#include <cmath>

#include "compiler/backend/backend.h"
#include "compiler/backend/process.h"

namespace tilewright::backend {
namespace {

namespace hi = Halide::Internal;

// One of the x86-64 levels rather than this very CPU, since the database tells machines apart no finer.
Halide::Target portable_host_target() {
  using Halide::Target;
  const Target here = Halide::get_host_target();
  if (here.arch != Target::X86) return {here.os, here.arch, here.bits};
  Target level(here.os, here.arch, here.bits);
  if (here.features_all_of({Target::AVX2, Target::FMA, Target::F16C})) {
    level.set_features({Target::SSE41, Target::AVX, Target::AVX2, Target::FMA, Target::F16C});
  }
  if (here.has_feature(Target::AVX512_Skylake)) level.set_features({Target::AVX512, Target::AVX512_Skylake});
  return level;
}

Halide::Expr renamed(const hi::Load* load, const std::string& name, const Halide::Expr& index) {
  return hi::Load::make(load->type, name, index, load->image, load->param, load->predicate, load->alignment);
}

class MarkLoads : public hi::IRGraphMutator {
 public:
  explicit MarkLoads(int mark) : suffix_("#" + std::to_string(mark)) {}

 private:
  using IRGraphMutator::visit;

  Halide::Expr visit(const hi::Load* load) override { return renamed(load, load->name + suffix_, mutate(load->index)); }

  std::string suffix_;
};

// Gives the loads in each arm of a condition buffer names of their own.
class MarkGuardedLoads : public hi::IRGraphMutator {
  using IRGraphMutator::visit;

  Halide::Expr visit(const hi::Call* call) override {
    Halide::Expr result = IRGraphMutator::visit(call);
    call = hi::Call::as_intrinsic(result, {hi::Call::if_then_else});
    if (!call) return result;
    std::vector<Halide::Expr> arguments = call->args;
    for (size_t arm = 1; arm < arguments.size(); ++arm) arguments[arm] = MarkLoads(marks_++).mutate(arguments[arm]);
    return hi::Call::make(call->type, call->name, arguments, call->call_type);
  }

  int marks_ = 0;
};

class UnmarkLoads : public hi::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const hi::Load* load) override {
    return renamed(load, load->name.substr(0, load->name.find('#')), mutate(load->index));
  }
};

// Halide's pass alone would hoist a load that two arms share out of the conditions that keep it in range.
hi::Stmt share_subexpressions(const hi::Stmt& body) {
  return UnmarkLoads().mutate(hi::common_subexpression_elimination(MarkGuardedLoads().mutate(body)));
}

// Halide takes every buffer to start at a multiple of the CPU's vector, and a caller's tensor need not.
class ForgetAlignment : public hi::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const hi::Load* op) override {
    return hi::Load::make(op->type, op->name, mutate(op->index), op->image, op->param, mutate(op->predicate), {});
  }

  hi::Stmt visit(const hi::Store* op) override {
    return hi::Store::make(op->name, mutate(op->value), mutate(op->index), op->param, mutate(op->predicate), {});
  }
};

// Halide's alias analysis asserts that a constant vector of places starts at 0 or later, even where a predicate leaves
// the earlier lanes out.
class HideNegativeStarts : public hi::IRMutator {
  using IRMutator::visit;

  hi::Stmt visit(const hi::Store* op) override {
    const auto* ramp = op->index.as<hi::Ramp>();
    if (!ramp || !hi::is_negative_const(ramp->base)) return op;
    const Halide::Expr index =
        hi::Ramp::make(hi::Variable::make(ramp->base.type(), "start"), ramp->stride, ramp->lanes);
    return hi::LetStmt::make("start", ramp->base,
                             hi::Store::make(op->name, op->value, index, op->param, op->predicate, op->alignment));
  }
};

// Halide refuses a divisor that is the constant zero, as a read is where it is known to be out of range.
class DivideByZero : public hi::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const hi::Call* op) override {
    if (!op->is_intrinsic(hi::Call::strict_div) || !hi::is_const_zero(op->args[1])) return IRMutator::visit(op);
    return hi::Call::make(op->type, hi::Call::strict_mul,
                          {mutate(op->args[0]), hi::make_const(op->type, double{INFINITY})}, op->call_type);
  }
};

Halide::Module module_of(const Kernels& kernels) {
  Halide::Target target = portable_host_target();
  target.set_features({Halide::Target::NoRuntime, Halide::Target::NoAsserts, Halide::Target::LargeBuffers,
                       Halide::Target::StrictFloat});
  Halide::Module module("kernels", target);
  module.set_any_strict_float(true);
  for (const lowering::LoweredKernel& kernel : kernels) {
    std::vector<Halide::Argument> arguments;
    const auto add = [&](const std::string& name, Halide::Type type) {
      arguments.emplace_back(name, Halide::Argument::InputScalar, type, 0, Halide::ArgumentEstimates{});
    };
    for (const lowering::Symbol& symbol : kernel.arguments) add(symbol.name, symbol.type);
    add(lowering::kBlockNumber, Halide::Int(32));
    const hi::Stmt body = ForgetAlignment().mutate(share_subexpressions(DivideByZero().mutate(kernel.body)));
    module.append(hi::LoweredFunc(kernel.name, arguments, HideNegativeStarts().mutate(body),
                                  Halide::LinkageType::ExternalPlusArgv));
  }
  return module;
}

}  // namespace

std::string host_entry(const lowering::LoweredKernel& kernel) { return kernel.name + "_argv"; }

std::string host_llvm(const Kernels& kernels) {
  const ScratchFolder scratch;
  module_of(kernels).compile({{Halide::OutputFileType::llvm_assembly, scratch.path("kernels.ll")}});
  return read_file(scratch.path("kernels.ll"));
}

std::string host_shared_object(const Kernels& kernels) {
  const ScratchFolder scratch;
  module_of(kernels).compile({{Halide::OutputFileType::object, scratch.path("kernels.o")}});
  scratch.run({"cc", "-shared", "-nostartfiles", "-s", "-Wl,-z,noexecstack,-z,noseparate-code,--no-undefined",
               scratch.path("kernels.o"), "-lm", "-o", scratch.path("kernels.so")});
  return read_file(scratch.path("kernels.so"));
}

}  // namespace tilewright::backend
