// What an operator keeps for each place where it runs: the host, or one CUDA context.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "runtime/cuda/context.h"
#include "runtime/cuda/gpu.h"
#include "runtime/dispatch/table.h"
#include "runtime/dispatch/workspace.h"

namespace tilewright::runtime {

struct Placement {
  int ordinal;
  unsigned long long context_id;  // Unlike a context's address, it is never reused.
  std::unique_ptr<Device> device;
  std::vector<std::unique_ptr<DispatchTable>> tables;  // One for each stored binding of the types.
  std::unique_ptr<WorkspacePool> workspaces;
  std::unique_ptr<Placement> older;
};

// Thread-safe. Finding a known placement in the caller's own context takes no lock.
class Placements {
 public:
  // While it lives, a context of the right GPU is current.
  using Scope = std::optional<cuda::ContextScope>;

  Placements(const Database& database, std::span<const StoredOperator> overloads, const DispatchPolicy& policy)
      : database_(&database), overloads_(overloads), policy_(&policy) {}
  // For devices alone.
  Placements() = default;

  Placement& enter(int ordinal, Scope& scope);

 private:
  Placement* find(int ordinal, unsigned long long context_id) const;
  Placement& find_or_add(int ordinal, unsigned long long context_id);
  cuda::Context primary_context(int ordinal);

  const Database* database_ = nullptr;
  std::span<const StoredOperator> overloads_;
  const DispatchPolicy* policy_ = nullptr;
  std::mutex mutex_;
  std::map<int, cuda::PrimaryContext> primary_contexts_;  // Declared first, so that they outlive the code in them.
  std::unique_ptr<Placement> newest_;
  std::atomic<Placement*> published_ = nullptr;
};

}  // namespace tilewright::runtime
