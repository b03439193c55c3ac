// Links the math library, optimises, and prints PTX.
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <utility>

#include "compiler/backend/backend.h"
#include "compiler/backend/cuda_tools.h"
#include "compiler/backend/emitter.h"
#include "compiler/error.h"

namespace tilewright::backend {
namespace {

#if LLVM_VERSION_MAJOR >= 21
using TripleName = llvm::Triple;
#else
using TripleName = std::string;
#endif

// A register that a loop carries gets a value before the loop, even if no round reads that one. Otherwise ptxas 13.0
// takes the loop's assignment for the only one, and may use the new value where a copy of the old was meant.
void define_carried_values(llvm::Function& function) {
  const llvm::DominatorTree dominators(function);
  for (llvm::BasicBlock& block : function) {
    const auto closes_loop = [&](llvm::BasicBlock* from) { return dominators.dominates(&block, from); };
    if (llvm::none_of(llvm::predecessors(&block), closes_loop)) continue;
    for (llvm::PHINode& phi : block.phis()) {
      for (llvm::Use& incoming : phi.incoming_values()) {
        if (llvm::isa<llvm::UndefValue>(incoming)) incoming = llvm::Constant::getNullValue(phi.getType());
      }
    }
  }
}

class GpuModule {
 public:
  GpuModule(const Kernels& kernels, const Target& target) : module_("kernels", context_) {
    static const bool is_initialised = [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
      return true;
    }();
    const TripleName triple("nvptx64-nvidia-cuda");
    std::string error;
    const llvm::Target* nvptx = llvm::TargetRegistry::lookupTarget(triple, error);
    if (!is_initialised || !nvptx) throw InternalError(error);
    machine_.reset(nvptx->createTargetMachine(triple, target.name(), "+ptx83", {}, {}));
    module_.setTargetTriple(triple);
    module_.setDataLayout(machine_->createDataLayout());
    for (const lowering::LoweredKernel& kernel : kernels) Emitter(module_, kernel).emit();
    if (llvm::raw_string_ostream problems(error); llvm::verifyModule(module_, &problems)) throw InternalError(error);
    link_math_library();
    optimise();
    for (llvm::Function& function : module_) {
      if (!function.isDeclaration()) define_carried_values(function);
    }
  }

  std::string llvm_text() const {
    std::string text;
    llvm::raw_string_ostream(text) << module_;
    return text;
  }

  std::string ptx() {
    llvm::SmallString<0> text;
    llvm::raw_svector_ostream stream(text);
    llvm::legacy::PassManager passes;
    machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(module_);
    // Our inline instructions need a later PTX than LLVM 19 knows of.
    std::string ptx(text);
    constexpr std::string_view kKnown = ".version 8.3";
    return ptx.replace(ptx.find(kKnown), kKnown.size(), ".version 8.6");
  }

 private:
  void link_math_library() {
    if (llvm::none_of(module_, [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); })) return;
    auto library = llvm::getLazyBitcodeModule({libdevice(), "libdevice"}, context_);
    if (!library) throw std::runtime_error("cannot read libdevice: " + llvm::toString(library.takeError()));
    (*library)->setTargetTriple(module_.getTargetTriple());
    (*library)->setDataLayout(module_.getDataLayout());
    if (llvm::Linker::linkModules(module_, std::move(*library), llvm::Linker::LinkOnlyNeeded)) {
      throw InternalError("cannot link libdevice");
    }
    module_.addModuleFlag(llvm::Module::Override, "nvvm-reflect-prec-sqrt", 1);
    for (llvm::Function& function : module_) {
      if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel) {
        function.setLinkage(llvm::Function::InternalLinkage);
      }
    }
  }

  void optimise() {
    llvm::PipelineTuningOptions options;
    options.LoopVectorization = options.SLPVectorization = options.LoopInterleaving = false;
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager call_graphs;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get(), options);
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(call_graphs);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, call_graphs, modules);
    builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module_, modules);
  }

  llvm::LLVMContext context_;
  llvm::Module module_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace

std::string gpu_llvm(const Kernels& kernels, const Target& target) { return GpuModule(kernels, target).llvm_text(); }
std::string gpu_ptx(const Kernels& kernels, const Target& target) { return GpuModule(kernels, target).ptx(); }

}  // namespace tilewright::backend
