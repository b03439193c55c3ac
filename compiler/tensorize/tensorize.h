// The lowering for tensor cores.
#pragma once

#include <functional>

#include "compiler/lowering/passes.h"

namespace tilewright::tensorize {

// Lowers what the multiplying threads do before their first task, if anything. It may reserve shared memory.
using Preamble = std::function<lowering::Stmt()>;

// Lifts a loop nest, with its bounds inferred and not yet simplified, to a tile program, and makes `out` of that.
void tensorize(const lowering::Stmt& s, const lowering::Kernel& kernel, const lowering::Environment& env,
               const Preamble& preamble, lowering::Symbols& symbols, lowering::LoweredKernel& out);

std::string to_string(const TileProgram& program);

}  // namespace tilewright::tensorize
