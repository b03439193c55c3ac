// From scheduled Funcs to code.
#pragma once

#include <string>
#include <vector>

#include "compiler/lowering/kernel.h"

namespace tilewright::backend {

// A product's multiplying threads first run all blocks of `preamble`, which has a warp for each row.
lowering::LoweredKernel lower(const std::string& name, const lowering::Kernel& kernel, lowering::Symbols& symbols,
                              const lowering::Kernel* preamble = nullptr);

using Kernels = std::vector<lowering::LoweredKernel>;

// Through our own LLVM back end.
std::string gpu_llvm(const Kernels& kernels, const Target& target);
std::string gpu_ptx(const Kernels& kernels, const Target& target);

// Through Halide's.
std::string host_llvm(const Kernels& kernels);
std::string host_shared_object(const Kernels& kernels);
std::string host_entry(const lowering::LoweredKernel& kernel);

}  // namespace tilewright::backend
