// From lowered kernels to code.
#pragma once

#include <string>
#include <vector>

#include "compiler/lowering/kernel.h"

namespace tilewright::backend {

using Kernels = std::vector<lowering::LoweredKernel>;

// Through our own LLVM back end.
std::string gpu_llvm(const Kernels& kernels, const Target& target);
std::string gpu_ptx(const Kernels& kernels, const Target& target);

// Through Halide's.
std::string host_llvm(const Kernels& kernels);
std::string host_shared_object(const Kernels& kernels);
std::string host_entry(const lowering::LoweredKernel& kernel);

}  // namespace tilewright::backend
