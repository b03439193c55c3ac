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

Halide::Module module_of(const Kernels& kernels) {
  Halide::Target target = portable_host_target();
  target.set_features({Halide::Target::NoRuntime, Halide::Target::NoAsserts, Halide::Target::LargeBuffers, Halide::Target::StrictFloat});
  Halide::Module module("kernels", target);
  module.set_any_strict_float(true);
  for (const lowering::LoweredKernel& kernel : kernels) {
    std::vector<Halide::Argument> arguments;
    const auto add = [&](const std::string& name, Halide::Type type) {
      arguments.emplace_back(name, Halide::Argument::InputScalar, type, 0, Halide::ArgumentEstimates{});
    };
    for (const lowering::Symbol& symbol : kernel.arguments) add(symbol.name, symbol.type);
    add(lowering::kBlockNumber, Halide::Int(32));
    module.append(hi::LoweredFunc(kernel.name, arguments, hi::common_subexpression_elimination(kernel.body),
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
