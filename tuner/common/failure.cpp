#include "tuner/common/failure.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdio>

#include "compiler/error.h"
#include "runtime/error.h"

namespace tilewright::tuner {
namespace {

bool is_users_mistake(const std::exception& error) {
  const auto* from_runtime = dynamic_cast<const runtime::Error*>(&error);
  return dynamic_cast<const UserError*>(&error) || (from_runtime && from_runtime->is_users_mistake());
}

}  // namespace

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

}  // namespace tilewright::tuner
