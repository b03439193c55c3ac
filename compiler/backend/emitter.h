// Writes a lowered kernel as LLVM IR for NVPTX. A GPU thread has no vector arithmetic, so a Halide vector is a
// list of scalars here, and becomes an LLVM vector only to cross memory.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/lowering/calls.h"
#include "compiler/lowering/kernel.h"

namespace tilewright::backend {

namespace hi = Halide::Internal;

class Emitter {
 public:
  Emitter(llvm::Module& module, const lowering::LoweredKernel& kernel);

  void emit();

 private:
  using Lanes = llvm::SmallVector<llvm::Value*, 8>;

  struct Buffer {
    llvm::Value* pointer = nullptr;
    int alignment = 1;  // In bytes.
  };

  // emit_statements.cpp
  void declare();
  void statement(const hi::Stmt& s);
  void loop(const hi::For* op);
  void allocate(const hi::Allocate* op);
  // Either function may be empty. Gives the values of whichever ran.
  Lanes branch(llvm::Value* condition, const std::function<Lanes()>& then, const std::function<Lanes()>& otherwise);
  llvm::Type* type_of(Halide::Type type);

  // emit_expressions.cpp
  Lanes value(const Halide::Expr& e);
  llvm::Value* scalar(const Halide::Expr& e) { return value(e)[0]; }
  template <typename Operation>
  Lanes each(const Halide::Expr& a, const Halide::Expr& b, Operation operation);
  Lanes integer_operation(const Halide::Expr& e);
  Lanes rearrangement(const Halide::Expr& e);
  Lanes call(const hi::Call* op);
  Lanes intrinsic(const hi::Call* op);
  llvm::Value* convert(llvm::Value* value, Halide::Type from, Halide::Type to);
  llvm::Value* divide(llvm::Value* a, llvm::Value* b, Halide::Type type);

  // emit_memory.cpp
  Lanes load(const hi::Load* op, const Lanes& predicate);
  void store(const hi::Store* op);
  // How many lanes one access can take, and where each such piece starts.
  std::pair<int, Lanes> pieces(const std::string& buffer, Halide::Type type, const Halide::Expr& index,
                               const hi::ModulusRemainder& alignment);
  llvm::Value* guarded_load(llvm::Type* type, llvm::Value* address, llvm::Value* predicate);
  // LLVM merges equal instructions that `only_reads` memory, where nothing between them writes it.
  Lanes instruction(lowering::Instruction kind, const std::string& text, const std::vector<llvm::Type*>& results,
                    const Lanes& arguments, bool only_reads = false);

  llvm::Module& module_;
  const lowering::LoweredKernel& kernel_;
  llvm::IRBuilder<> builder_;
  llvm::Function* function_ = nullptr;
  hi::Scope<Lanes> variables_;
  hi::Scope<Buffer> buffers_;
};

}  // namespace tilewright::backend
