#include "compiler/backend/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <utility>

namespace tilewright::backend {

namespace {

// On a full disk the tools fail without a word, since what they print goes there too.
void require_room(const std::filesystem::path& folder, uintmax_t bytes) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  // Some file systems give no figures at all.
  if (unknown || space.capacity == 0 || space.available >= bytes) return;
  throw std::runtime_error(
      fmt::format("the disk that holds {} is full; free some space, or set TMPDIR to another folder", folder.string()));
}

constexpr uintmax_t kBytesToStart = 32 << 10;
constexpr uintmax_t kBytesForAnyTool = 1 << 20;

}  // namespace

ScratchFolder::ScratchFolder() {
  require_room(std::filesystem::temp_directory_path(), kBytesToStart);
  std::string pattern = std::filesystem::temp_directory_path() / "tilewright-XXXXXX";
  if (!mkdtemp(pattern.data())) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot create " + pattern + "; set TMPDIR to a writable folder");
  }
  folder_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& contents) const {
  std::ofstream file(path(name), std::ios::binary);
  if ((file << contents).flush()) return path(name);
  throw std::system_error(errno, std::generic_category(),
                          "cannot write " + path(name) + "; set TMPDIR to a folder with more room");
}

std::string ScratchFolder::run(const std::vector<std::string>& command) const {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  const std::string log = path("log");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::system_error(error, std::generic_category(),
                            "cannot run " + command[0] + ", which tools/setup installs");
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string output = read_file(log);
  if (status == 0) return output;
  require_room(folder_, kBytesForAnyTool);
  const std::string ending =
      WIFEXITED(status) ? fmt::format("status {}", WEXITSTATUS(status)) : fmt::format("signal {}", WTERMSIG(status));
  throw std::runtime_error(fmt::format("{} failed with {}:\n{}", command[0], ending, output));
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

}  // namespace tilewright::backend
