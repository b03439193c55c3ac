#include <fmt/format.h>

#include "compiler/error.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

using Halide::MemoryType;

const char* unconsumed_in(const hi::Definition& stage) {
  const hi::StageSchedule& schedule = stage.schedule();
  if (!stage.specializations().empty()) return "specialize";
  if (!schedule.prefetches().empty()) return "prefetch";
  if (schedule.atomic()) return "atomic";
  if (!schedule.fused_pairs().empty()) return "compute_with";
  const auto is_partitioned = [](const hi::Dim& dim) { return dim.partition_policy != Halide::Partition::Auto; };
  return std::ranges::any_of(schedule.dims(), is_partitioned) ? "partition" : nullptr;
}

const char* unconsumed_in(const hi::Function& func) {
  const hi::FuncSchedule& schedule = func.schedule();
  const bool is_shared = schedule.memory_type() == MemoryType::GPUShared;
  if (!is_shared && schedule.memory_type() != MemoryType::Register && !schedule.compute_level().is_root())
    return "store_in";
  if (schedule.memoized()) return "memoize";
  if (!(schedule.store_level() == schedule.compute_level())) return "store_at";
  if (!is_shared && schedule.ring_buffer().defined()) return "ring_buffer";
  if (!schedule.ring_buffer().defined() && !(schedule.hoist_storage_level() == schedule.store_level()))
    return "hoist_storage";
  for (size_t i = 0; i < func.args().size(); ++i) {
    const hi::StorageDim& dim = schedule.storage_dims()[i];
    if (dim.var != func.args()[i]) return "reorder_storage";
    if (dim.alignment.defined() || dim.bound.defined() || dim.fold_factor.defined()) return "a storage layout";
  }
  const char* found = unconsumed_in(func.definition());
  for (const hi::Definition& update : func.updates()) found = found ? found : unconsumed_in(update);
  return found;
}

}  // namespace

void check_directives(const Environment& env) {
  for (const auto& [name, func] : env) {
    if (const char* directive = unconsumed_in(func))
      throw InternalError(fmt::format("cannot tensorize {}: nothing consumes {}", name, directive));
  }
}

}  // namespace tilewright::tensorize
