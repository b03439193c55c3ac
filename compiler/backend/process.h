// Running the assembler and the linker.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilewright::backend {

// Removed, with what it holds, at the end of its scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path(const std::string& name) const { return folder_ / name; }
  std::string write(const std::string& name, const std::string& contents) const;

  // Gives what the program printed, and throws with it where the program fails.
  std::string run(const std::vector<std::string>& command) const;

 private:
  std::filesystem::path folder_;
};

std::string read_file(const std::string& path);

}  // namespace tilewright::backend
