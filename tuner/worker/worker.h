// The tuner's side of a worker process. Candidates run there, so that none can take the tuner down.
#pragma once

#include <optional>
#include <utility>

#include "tuner/worker/messages.h"
#include "tuner/worker/subprocess.h"

namespace tilewright::tuner {

// The device could not be opened, or could not hold the tensors. Another may do.
struct DeviceRefusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Worker {
 public:
  explicit Worker(int device);

  int device() const { return device_; }

  // An outcome for each kernel. If the process dies or hangs, they say so, and a new one takes over.
  // Throws where the fault is not the kernels'.
  std::vector<Outcome> run(const Request& request);

  // Where the process's time has gone since the sheet was last taken.
  const TimeSheet& time_sheet() const { return sheet_; }
  TimeSheet take_time_sheet() { return std::exchange(sheet_, {}); }

 private:
  void start();

  int device_;
  std::optional<Subprocess> process_;
  TimeSheet sheet_;
};

}  // namespace tilewright::tuner
