#include "tuner/input/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "compiler/error.h"

namespace tilewright::tuner {

namespace fs = std::filesystem;

std::ifstream open_input(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw UserError(fmt::format("{}: it is a folder; name a file", path));
  std::ifstream file(path, std::ios::binary);
  if (!file) throw UserError(fmt::format("{}: cannot read it: {}", path, std::strerror(errno)));
  return file;
}

void write_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  std::error_code ignored;
  // Renaming would replace a link, a pipe or a device, not write through it.
  const fs::file_status old = fs::symlink_status(path, ignored);
  const bool in_place = fs::exists(old) && !fs::is_regular_file(old);
  const std::string written = in_place ? path : fmt::format("{}.{}.tmp", path, getpid());
  std::ofstream file(written, std::ios::binary);
  if (!file) throw UserError(fmt::format("{}: cannot write it: {}", path, std::strerror(errno)));
  for (std::string_view piece : pieces) file.write(piece.data(), static_cast<std::streamsize>(piece.size()));
  file.close();
  if (!file) {
    const std::string cause = std::strerror(errno);
    if (!in_place) fs::remove(written, ignored);
    throw std::runtime_error(fmt::format("{}: writing it failed: {}", path, cause));
  }
  if (in_place) return;
  if (fs::exists(old)) fs::permissions(written, old.permissions(), ignored);
  fs::rename(written, path);
}

void write_file_or_print(const std::string& path, std::string_view bytes) {
  if (!path.empty()) return write_file(path, {bytes});
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

void refuse_overwriting(const std::string& output, const std::string& input) {
  std::error_code ignored;
  if (fs::equivalent(output, input, ignored)) {
    throw UserError(fmt::format("{}: this command reads that file; write to another", output));
  }
}

}  // namespace tilewright::tuner
