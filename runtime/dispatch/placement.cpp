#include "runtime/dispatch/placement.h"

#include "runtime/dispatch/dlpack.h"

namespace tilewright::runtime {
namespace {

using cuda::check;
using cuda::driver;

unsigned long long id_of(cuda::Context context) {
  unsigned long long id = 0;
  check(driver().cuCtxGetId(context, &id), "identify the CUDA context");
  return id;
}

}  // namespace

Placement& Placements::enter(int ordinal, Scope& scope) {
  if (ordinal == kHost) return find_or_add(kHost, 0);

  cuda::Context context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "find the current CUDA context");
  if (context) {
    const unsigned long long id = id_of(context);
    if (Placement* known = find(ordinal, id)) return *known;
    int device = 0;
    check(driver().cuCtxGetDevice(&device), "find the current context's GPU");
    if (device == cuda::device_handle(ordinal)) return find_or_add(ordinal, id);
  }
  context = primary_context(ordinal);
  check(scope.emplace(context).result(), "make the CUDA context current");
  return find_or_add(ordinal, id_of(context));
}

Placement* Placements::find(int ordinal, unsigned long long context_id) const {
  Placement* placement = published_.load(std::memory_order_acquire);
  while (placement && (placement->ordinal != ordinal || placement->context_id != context_id)) {
    placement = placement->older.get();
  }
  return placement;
}

Placement& Placements::find_or_add(int ordinal, unsigned long long context_id) {
  if (Placement* known = find(ordinal, context_id)) return *known;
  const std::scoped_lock lock(mutex_);
  if (Placement* known = find(ordinal, context_id)) return *known;

  auto placement = std::make_unique<Placement>(Placement{ordinal, context_id});
  placement->device = ordinal == kHost ? open_host() : cuda::adopt_current_context(ordinal);
  placement->workspaces = ordinal == kHost ? make_host_workspace_pool(*placement->device) : make_gpu_workspace_pool();
  for (const StoredOperator& overload : overloads_) {
    placement->tables.push_back(std::make_unique<DispatchTable>(*database_, overload, *placement->device, *policy_));
  }
  placement->older = std::move(newest_);
  newest_ = std::move(placement);
  published_.store(newest_.get(), std::memory_order_release);
  return *newest_;
}

cuda::Context Placements::primary_context(int ordinal) {
  const std::scoped_lock lock(mutex_);
  return primary_contexts_.try_emplace(ordinal, ordinal).first->second.get();
}

}  // namespace tilewright::runtime
