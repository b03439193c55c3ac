// Stopping cleanly at Ctrl-C.
#pragma once

namespace tilewright::tuner {

// From now on, the first Ctrl-C or SIGTERM makes `stop_if_interrupted` throw. A second ends the process at once.
void catch_interrupts();
void stop_if_interrupted();

}  // namespace tilewright::tuner
