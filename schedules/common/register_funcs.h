// Halide Funcs whose values stay in a thread's registers.
#pragma once

#include "compiler/lowering/kernel.h"

namespace tilewright::schedules {

// Numbers them, so that their names differ within a kernel.
class RegisterFuncs {
 public:
  Halide::Func new_func(const std::string& name, const Halide::LoopLevel& level) {
    return lowering::named_func(name + std::to_string(count_++))
        .compute_at(level)
        .store_in(Halide::MemoryType::Register);
  }

 private:
  int count_ = 0;
};

// The values of a Func at one place, whether it has one or a tuple.
inline std::vector<Halide::Expr> state_of(const Halide::FuncRef& element) {
  return element.size() == 1 ? std::vector<Halide::Expr>{element} : Halide::Tuple(element).as_vector();
}

}  // namespace tilewright::schedules
