#include "tuner/worker/subprocess.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>

namespace tilewright::tuner {

std::string sibling_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

void become_expendable() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  for (int signal : {SIGALRM, SIGPROF}) std::signal(signal, SIG_DFL);
}

int Subprocess::Ending::signal() const { return WIFSIGNALED(status) ? WTERMSIG(status) : 0; }

bool Subprocess::Ending::was_killed() const { return signal() == SIGKILL || signal() == SIGTERM || signal() == SIGINT; }

std::string Subprocess::Ending::text() const {
  if (signal() != 0) return fmt::format("signal {} ({})", signal(), strsignal(signal()));
  return fmt::format("exit status {}", WEXITSTATUS(status));
}

Subprocess::Subprocess(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for " + command[0]);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
  }
  socket_ = ends[0];
}

void Subprocess::kill() const { ::kill(-id_, SIGKILL); }

Subprocess::Ending Subprocess::wait() {
  Ending ending;
  if (socket_ < 0) return ending;
  close(std::exchange(socket_, -1));
  while (waitpid(id_, &ending.status, 0) < 0 && errno == EINTR) {
  }
  return ending;
}

}  // namespace tilewright::tuner
