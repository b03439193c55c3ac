// Workspace for calls whose caller supplies none.
#pragma once

#include <memory>

#include "runtime/launch/executable.h"

namespace tilewright::runtime {

using Launcher = std::function<void(const Call&)>;

// Thread-safe. Calls that may run at the same time never share memory.
class WorkspacePool {
 public:
  virtual ~WorkspacePool() = default;

  // Launches with `bytes` of workspace. Without a launcher, it only sets the memory aside for later calls.
  virtual void launch(const Launcher& launcher, Call call, size_t bytes) = 0;
};

std::unique_ptr<WorkspacePool> make_host_workspace_pool(Device& device);
// For the current context, which must be current at each launch.
std::unique_ptr<WorkspacePool> make_gpu_workspace_pool();

}  // namespace tilewright::runtime
