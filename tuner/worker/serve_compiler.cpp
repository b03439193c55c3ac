#include "tuner/worker/serve_compiler.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <utility>

#include "runtime/plan/text.h"
#include "tuner/common/time_limit.h"
#include "tuner/worker/orders.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {
namespace {

class CompileServer {
 public:
  explicit CompileServer(const CandidateSource& source) : source_(source) {}

  Delivery fill(Order order) {
    const TimeLimit wall_limit(kWallSecondsPerCpuSecond * order.cpu_seconds);
    const TimeLimit cpu_limit(order.cpu_seconds, ITIMER_PROF);
    try {
      const Config config = Config::parse(std::exchange(order.config, ""));
      Compiled compiled = candidates_for(order).compile(config, {});
      return {{plan::to_text(compiled.plan), std::move(compiled.code), std::move(compiled.intermediates)}, ""};
    } catch (const std::exception& error) {
      return {{}, *error.what() ? error.what() : kNoMessage};
    } catch (...) {  // Halide's exceptions have no standard base.
      return {{}, kNoMessage};
    }
  }

 private:
  static constexpr const char* kNoMessage = "the compiler failed without a message";

  const Candidates& candidates_for(const Order& order) {
    if (std::string key = Channel::encode(order); key != last_key_) {
      const ir::Operator op = order.subject.load();
      last_ = source_({op, order.sizes, order.target, order.allow_atomics});
      last_key_ = std::move(key);
    }
    return *last_;
  }

  const CandidateSource& source_;
  std::string last_key_;
  std::shared_ptr<const Candidates> last_;
};

[[noreturn]] void leave(const std::string& scratch_folder) {
  constexpr int kTries = 10;  // The compiler may still be adding and removing files.
  std::error_code error;
  for (int i = 0; i < kTries && std::filesystem::exists(scratch_folder, error); ++i) {
    std::filesystem::remove_all(scratch_folder, error);
  }
  kill(-getpid(), SIGKILL);  // The group that it leads holds the assembler and the linker.
  _exit(0);
}

}  // namespace

void serve_compiler(const CandidateSource& source, const std::string& scratch_folder) {
  if (!std::filesystem::is_empty(scratch_folder)) throw std::runtime_error(scratch_folder + " is not empty");
  become_expendable();
  setenv("TMPDIR", scratch_folder.c_str(), 1);
  const Channel channel(STDIN_FILENO);
  channel.when_closed([&] { leave(scratch_folder); });
  CompileServer server(source);
  try {
    while (true) channel.send(server.fill(channel.receive<Order>()));
  } catch (const Channel::Closed&) {
    leave(scratch_folder);
  }
}

}  // namespace tilewright::tuner
