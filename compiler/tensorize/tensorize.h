// The lowering pass for tensor cores.
#pragma once

#include "compiler/lowering/passes.h"

namespace tilewright::lowering {

// Replaces the loop nest of a product by a pipeline of copies and tensor-core instructions.
void tensorize(const Stmt& s, const Kernel& kernel, const Environment& env, Symbols& symbols, LoweredKernel& out);

}  // namespace tilewright::lowering
