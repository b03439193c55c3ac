#include "tuner/failure.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "compiler/error.h"
#include "runtime/error.h"

namespace tilewright::tuner {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

bool is_users_mistake(const std::exception& error) {
  const auto* from_runtime = dynamic_cast<const runtime::Error*>(&error);
  return dynamic_cast<const UserError*>(&error) || (from_runtime && from_runtime->is_users_mistake());
}

int run_program(const std::function<int()>& body) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("tilewright"));
  spdlog::set_pattern("%T %^%l%$: %v");
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit is then reported like a full disk.
  try {
    const int status = body();
    if (std::fflush(stdout) != 0 || std::ferror(stdout)) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return is_users_mistake(error) ? 2 : 1;
  }
}

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void stop_if_interrupted() {
  if (interrupted) throw std::runtime_error("interrupted; every finished trial is saved, and the same command resumes");
}

}  // namespace tilewright::tuner
