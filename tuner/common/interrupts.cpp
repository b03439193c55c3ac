#include "tuner/common/interrupts.h"

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace tilewright::tuner {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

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
