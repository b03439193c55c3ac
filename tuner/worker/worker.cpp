#include "tuner/worker/worker.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <utility>

#include "compiler/error.h"
#include "tuner/worker/channel.h"

namespace tilewright::tuner {
namespace {

std::string ending_of(int status) {
  if (WIFSIGNALED(status)) return fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return fmt::format("exit status {}", WEXITSTATUS(status));
}

// Someone else ended it: a batch system, or the kernel when memory ran out.
bool was_killed(int status) {
  return WIFSIGNALED(status) &&
         (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGINT);
}

}  // namespace

Worker::Worker(int device) : device_(device) { start(); }

void Worker::start() {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("tilewright-measure");
  std::string option = fmt::format("--serve={}", device_);
  char* arguments[] = {program.data(), option.data(), nullptr};

  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for the worker");
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // In a process group of its own, it does not hear the terminal's Ctrl-C, and finishes its trial.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&process_, program.c_str(), &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "cannot start " + program);
  }
  socket_ = ends[0];
}

int Worker::stop() {
  int status = 0;
  if (socket_ < 0) return status;
  close(std::exchange(socket_, -1));
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

std::vector<Outcome> Worker::run(const Request& request) {
  for (int attempt = 0;; ++attempt) {
    if (socket_ < 0) start();
    const Channel channel(socket_);
    bool is_ready = false;
    try {
      channel.send(request);
      const auto readiness = channel.receive<Readiness>();
      if (readiness.is_users_mistake) throw UserError(readiness.error);
      if (!readiness.error.empty()) throw std::runtime_error(readiness.error);
      is_ready = true;
      const auto reply = channel.receive<Reply>();
      if (reply.is_spent) stop();
      return reply.outcomes;
    } catch (const Channel::Closed&) {
      const int status = stop();
      if (attempt == 0 && (!is_ready || was_killed(status))) continue;
      if (!is_ready) {
        throw std::runtime_error(fmt::format("the worker ended with {} while it made the inputs{}", ending_of(status),
                                             was_killed(status) ? "; memory may be short" : ""));
      }
      const bool timed_out = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
      const Outcome outcome =
          timed_out ? Outcome{Status::Timeout, fmt::format("a call took over {:.3g} s", request.launch.time_limit)}
                    : Outcome{Status::Fault, "the worker ended with " + ending_of(status)};
      return std::vector(request.kernels.size(), outcome);
    }
  }
}

}  // namespace tilewright::tuner
