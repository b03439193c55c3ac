#include "compiler/backend/cuda_tools.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdio>
#include <sstream>

#include "compiler/backend/process.h"

namespace tilewright::backend {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> toolkit_roots() {
  std::vector<fs::path> roots;
  if (const char* chosen = std::getenv("TILEWRIGHT_CUDA")) roots.emplace_back(chosen);
  if (Dl_info self; dladdr(reinterpret_cast<void*>(&toolkit_roots), &self) != 0) {
    // Where tools/setup puts NVIDIA's wheels, and where pip does.
    const fs::path prefix = fs::absolute(self.dli_fname).parent_path() / "..";
    roots.push_back(prefix / "../.deps/cuda");
    roots.push_back(prefix / "../nvidia/cu13");
  }
  roots.emplace_back(TILEWRIGHT_DEPS "/cuda");
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(name)) roots.emplace_back(root);
  }
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path ? search_path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code missing;
    const fs::path program = fs::canonical(fs::path(folder) / "ptxas", missing);
    if (!missing) roots.push_back(program.parent_path().parent_path());
  }
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

std::string find_in_toolkit(const std::string& file) {
  for (const fs::path& root : toolkit_roots()) {
    if (std::error_code ignored; fs::exists(root / file, ignored)) return root / file;
  }
  throw std::runtime_error(fmt::format(
      "cannot find the CUDA toolkit's {}; run tools/setup, or set TILEWRIGHT_CUDA to a CUDA 13 toolkit's folder",
      file));
}

}  // namespace

const std::string& libdevice() {
  static const std::string bitcode = read_file(find_in_toolkit("nvvm/libdevice/libdevice.10.bc"));
  return bitcode;
}

Assembled assemble(const std::string& ptx, const Target& target) {
  static const std::string assembler = find_in_toolkit("bin/ptxas");
  const ScratchFolder scratch;
  std::istringstream log(scratch.run({assembler, "-v", "-arch=" + target.name(), scratch.write("kernels.ptx", ptx),
                                      "-o", scratch.path("kernels.cubin")}));
  Assembled result{read_file(scratch.path("kernels.cubin"))};
  std::string kernel;
  for (std::string line; std::getline(log, line);) {
    const auto number_before = [&](std::string_view words, int& number) {
      const size_t end = line.find(words);
      if (end != std::string::npos) number = std::stoi(line.substr(line.rfind(' ', end - 1)));
    };
    if (line.find("Function properties for ") != std::string::npos) kernel = line.substr(line.rfind(' ') + 1);
    // C7510 and its like: each wgmma now waits for the one before, or a wait was added.
    if (line.find("(C75") != std::string::npos) result.slowdowns.push_back(line);
    number_before(" bytes spill stores", result.kernels[kernel].spill_bytes);
    number_before(" registers, ", result.kernels[kernel].registers);
  }
  return result;
}

}  // namespace tilewright::backend
