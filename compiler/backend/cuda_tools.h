// The two parts of the CUDA toolkit that compiling needs. Neither needs a GPU.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/problem.h"

namespace tilewright::backend {

// The bitcode of NVIDIA's math library.
const std::string& libdevice();

struct Assembled {
  struct Usage {
    int registers = 0;
    int spill_bytes = 0;
  };

  std::string cubin;
  std::map<std::string, Usage> kernels;
  std::vector<std::string> slowdowns;
};

Assembled assemble(const std::string& ptx, const Target& target);

}  // namespace tilewright::backend
