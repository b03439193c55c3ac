// One variant, loaded on one device and ready to launch.
#pragma once

#include <memory>
#include <span>

#include "runtime/launch/device.h"

namespace tilewright::runtime {

inline constexpr size_t kWorkspaceAlignment = 256;

// The operands must have the shapes that the signature gives for the sizes.
struct Call {
  std::span<const int64_t> sizes;
  std::span<const plan::Operand> operands;  // One for each of the signature's parameters.
  void* workspace = nullptr;                // At least `workspace_bytes`.
  Stream stream = nullptr;
  bool overlap = true;  // Lets launches start before their predecessors end, where the plan allows it.
  bool prefetch_const = false;
};

// Thread-safe. On a GPU, the device's context must be current. It must not outlive the device.
class Executable {
 public:
  // Validates the plan and loads the code. Throws Error.
  Executable(Device& device, const plan::Signature& signature, plan::Plan plan, const plan::Code& code);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const plan::Plan& plan() const { return plan_; }
  int64_t resident_clusters(size_t launch) const { return module_->resident_clusters(launch); }

  // Null where this variant can take the call. Here and in `workspace_bytes`, ResidentClusters is the first launch's.
  const plan::Condition* broken_precondition(const Call& call) const;
  int64_t workspace_bytes(const Call& call) const;

  // Checks no precondition, allocates nothing and, on a GPU, does not wait.
  void launch(const Call& call) const { launch(call, 0, plan_.launches.size()); }
  void launch(const Call& call, size_t first_launch, size_t end_launch) const;

 private:
  plan::Bindings bind(const Call& call, size_t launch) const;

  plan::Plan plan_;
  std::vector<ElementType> parameter_types_;
  std::unique_ptr<Module> module_;
};

}  // namespace tilewright::runtime
