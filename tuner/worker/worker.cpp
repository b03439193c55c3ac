#include "tuner/worker/worker.h"

#include <fmt/format.h>

#include <csignal>

#include "compiler/error.h"

namespace tilewright::tuner {

Worker::Worker(int device) : device_(device) { start(); }

void Worker::start() {
  process_.emplace(std::vector{sibling_program("tilewright-measure"), fmt::format("--serve={}", device_)});
}

std::vector<Outcome> Worker::run(const Request& request) {
  const Activity activity("waiting for the worker");
  for (int attempt = 0;; ++attempt) {
    if (!process_) start();
    const Channel channel = process_->channel();
    bool is_ready = false;
    try {
      channel.send(request);
      const auto readiness = channel.receive<Readiness>();
      if (readiness.blame == Readiness::Blame::User) throw UserError(readiness.error);
      if (readiness.blame == Readiness::Blame::Device) throw DeviceRefusal(readiness.error);
      if (!readiness.error.empty()) throw std::runtime_error(readiness.error);
      is_ready = true;
      const auto reply = channel.receive<Reply>();
      for (const TimeSheet::Line& line : reply.sheet.lines) sheet_.add(line);
      if (reply.is_spent) process_.reset();
      return reply.outcomes;
    } catch (const Channel::Closed&) {
      const Subprocess::Ending ending = process_->wait();
      process_.reset();
      if (attempt == 0 && (!is_ready || ending.was_killed())) continue;
      if (!is_ready) {
        throw std::runtime_error(fmt::format("the worker ended with {} while it made the inputs{}", ending.text(),
                                             ending.was_killed() ? "; memory may be short" : ""));
      }
      const Outcome outcome =
          ending.signal() == SIGALRM
              ? Outcome{Status::Timeout, fmt::format("a call took over {:.3g} s", request.launch.time_limit)}
              : Outcome{Status::Fault, "the worker ended with " + ending.text()};
      return std::vector(request.kernels.size(), outcome);
    }
  }
}

}  // namespace tilewright::tuner
