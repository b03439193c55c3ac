#include "tuner/worker/serve.h"

#include <unistd.h>

#include "runtime/error.h"
#include "tuner/common/failure.h"
#include "tuner/worker/measurer.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {
namespace {

void answer(Measurer& measurer, const Channel& channel) {
  auto request = channel.receive<Request>();
  Fixture* fixture = nullptr;
  try {
    fixture = &measurer.prepare(request);
  } catch (const std::exception& error) {
    return channel.send(Readiness{error.what(), is_users_mistake(error)});
  }
  channel.send(Readiness{});
  Reply reply = measurer.run(request, *fixture);
  reply.sheet = TimeSheet::take();
  channel.send(std::move(reply));
}

}  // namespace

void serve(int device) {
  become_expendable();
  Measurer measurer(device);
  try {
    measurer.open();                 // While the first candidates compile.
  } catch (const runtime::Error&) {  // NOLINT(bugprone-empty-catch): the first request tries again, and reports it.
  }
  try {
    for (const Channel channel(STDIN_FILENO);;) answer(measurer, channel);
  } catch (const Channel::Closed&) {
    _exit(0);  // The system frees the device faster than destructors would.
  }
}

}  // namespace tilewright::tuner
