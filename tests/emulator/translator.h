// From a lowered kernel to a Program. It reads the kernel as backend::Emitter does, so a vector is a list of scalars.
#pragma once

#include "compiler/lowering/calls.h"
#include "compiler/lowering/kernel.h"
#include "tests/emulator/access.h"

namespace tilewright::emulator {

namespace hi = Halide::Internal;

class Translator {
 public:
  Program translate(const lowering::LoweredKernel& kernel);

 private:
  // An array of `registers`, or else memory.
  struct Buffer {
    Values registers;
    StateSpace space = StateSpace::Global;
    Value address;
    int alignment = 1;  // In bytes.
  };

  // translate_statements.cpp
  void statement(const hi::Stmt& s);
  void loop(const hi::For* op);
  void allocate(const hi::Allocate* op);
  Values load(const hi::Load* op, const Values& predicate);
  void store(const hi::Store* op);
  void store_registers(const hi::Store* op);
  // The registers that an access names, if that is known before the kernel runs.
  std::optional<Values> registers_at(const std::string& buffer, Halide::Type type, const Halide::Expr& index);
  // How many lanes one access takes, and where each such piece starts.
  std::pair<int, Values> pieces(const Buffer& buffer, Halide::Type type, const Halide::Expr& index,
                                const hi::ModulusRemainder& alignment);

  // translate_expressions.cpp
  Values value(const Halide::Expr& e);
  Values lasting_value(const Halide::Expr& e);
  Values rearrangement(const Halide::Expr& e);
  Values call(const hi::Call* op);
  Values intrinsic(const hi::Call* op);
  Values choice(const hi::Call* op);
  // An Update works on `in_place`, if that is given, instead of its first argument.
  Values instruction(const hi::Call* op, const Values& in_place = {});
  template <typename Operation>
  Values each(const Halide::Expr& a, const Halide::Expr& b, Operation operation);

  Builder builder_;
  hi::Scope<Values> variables_;
  hi::Scope<Buffer> buffers_;
};

inline Type type_of(Halide::Type type) {
  return {type.is_bfloat()  ? Type::BFloat
          : type.is_float() ? Type::Float
          : type.is_int()   ? Type::Int
                            : Type::UInt,
          type.bits()};
}

}  // namespace tilewright::emulator
