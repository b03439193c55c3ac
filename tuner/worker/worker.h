// The tuner's side of a worker process. Candidates run there, so that none can take the tuner down.
#pragma once

#include <sys/types.h>

#include "tuner/worker/messages.h"

namespace tilewright::tuner {

class Worker {
 public:
  explicit Worker(int device);
  Worker(const Worker&) = delete;
  ~Worker() { stop(); }

  int device() const { return device_; }

  // An outcome for each kernel. If the process dies or hangs, they say so, and a new one takes over.
  // Throws where the fault is not the kernels'.
  std::vector<Outcome> run(const Request& request);

 private:
  void start();
  int stop();  // Returns the wait status.

  int device_;
  pid_t process_ = 0;
  int socket_ = -1;
};

}  // namespace tilewright::tuner
