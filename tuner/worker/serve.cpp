#include "tuner/worker/serve.h"

#include <unistd.h>

#include "compiler/error.h"
#include "runtime/error.h"
#include "tuner/worker/measurer.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {
namespace {

// The system frees the device faster than destructors would.
[[noreturn]] void leave() { _exit(0); }

void answer(Measurer& measurer, const Channel& channel) {
  auto request = channel.receive<Request>();
  Fixture* fixture = nullptr;
  try {
    fixture = &measurer.prepare(request);
  } catch (const runtime::Error& error) {
    return channel.send(Readiness{error.what(), Readiness::Blame::Device});
  } catch (const UserError& error) {
    return channel.send(Readiness{error.what(), Readiness::Blame::User});
  } catch (const std::exception& error) {
    return channel.send(Readiness{error.what()});
  }
  channel.send(Readiness{});
  Reply reply = measurer.run(request, *fixture);
  reply.sheet = TimeSheet::take();
  channel.send(std::move(reply));
}

}  // namespace

void serve(int device) {
  become_expendable();
  const Channel channel(STDIN_FILENO);
  channel.when_closed(leave);
  Measurer measurer(device);
  try {
    measurer.open();                 // While the first candidates compile.
  } catch (const runtime::Error&) {  // NOLINT(bugprone-empty-catch): the first request tries again, and reports it.
  }
  try {
    while (true) answer(measurer, channel);
  } catch (const Channel::Closed&) {
    leave();
  }
}

}  // namespace tilewright::tuner
