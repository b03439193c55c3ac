#include "runtime/dispatch/table.h"

#include <algorithm>

#include "runtime/dispatch/kinship.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {
namespace {

bool contains(const StoredInterval& interval, std::span<const int64_t> sizes) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < interval.bounds[i].min || sizes[i] > interval.bounds[i].max) return false;
  }
  return true;
}

// The opt-in that would let some stored interval take these sizes, as a sentence.
std::string_view helpful_option(const StoredOperator& stored, const DeviceInfo& device,
                                std::span<const int64_t> sizes) {
  for (const StoredTuning& tuning : stored.tunings) {
    const Kinship kin = kinship(tuning, device);
    for (const StoredInterval& interval : tuning.intervals) {
      if (kin == Kinship::Unrelated || sizes.size() != interval.bounds.size() || !contains(interval, sizes)) continue;
      if (kin != Kinship::SameModel && interval.tuned) return ", or allow the winners of a sibling device";
      if (kin == Kinship::SameModel && !interval.tuned) return ", or allow untuned sizes to use a general kernel";
    }
  }
  return "";
}

}  // namespace

DispatchTable::DispatchTable(const Database& database, const StoredOperator& stored, Device& device,
                             const DispatchPolicy& policy)
    : database_(database), stored_(stored), device_(device), policy_(policy) {
  for (const bool tuned : {true, false}) {
    for (const Kinship wanted : {Kinship::SameModel, Kinship::SameArchitecture, Kinship::RunsItsPtx}) {
      if (!tuned && !policy.allow_untuned_sizes) continue;
      if (wanted != Kinship::SameModel && !policy.allow_sibling_device) continue;
      for (const StoredTuning& tuning : stored.tunings) {
        const bool has_target = policy.target.empty() || policy.target == tuning.target;
        if (has_target && kinship(tuning, device.info()) == wanted) add_rows(tuning, tuned);
      }
    }
  }
}

void DispatchTable::add_rows(const StoredTuning& tuning, bool tuned) {
  for (const StoredInterval& interval : tuning.intervals) {
    if (interval.tuned != tuned) continue;
    Row& row = rows_.emplace_back(Row{&interval});
    for (const int64_t id : interval.kernels) {
      row.variants.push_back(&kernels_[id]);
      row.variants.back()->id = id;
    }
  }
}

size_t DispatchTable::first_row(std::span<const int64_t> sizes) {
  constexpr uint64_t kRowMask = (1 << 24) - 1;
  uint64_t hash = 0;
  for (const int64_t size : sizes) hash = ((hash ^ (hash >> 29)) + size + 1) * 0x9e3779b97f4a7c15;
  std::atomic<uint64_t>& slot = recent_[hash >> 56];

  const uint64_t remembered = slot.load(std::memory_order_relaxed);
  size_t row = remembered & kRowMask;
  const auto holds = [&] { return contains(*rows_[row].interval, sizes); };
  if ((remembered ^ hash) <= kRowMask && row < rows_.size() && holds()) return row;

  for (row = 0; row < rows_.size() && !holds();) ++row;
  slot.store((hash & ~kRowMask) | (row & kRowMask), std::memory_order_relaxed);
  return row;
}

const Executable& DispatchTable::load(Kernel& kernel) {
  if (kernel.is_loaded.load(std::memory_order_acquire)) return *kernel.executable;
  const std::scoped_lock lock(loading_);
  if (!kernel.executable) {
    StoredKernel stored = database_.read_kernel(stored_, kernel.id);
    kernel.config = std::move(stored.config);
    kernel.executable = std::make_unique<Executable>(device_, stored_.signature, std::move(stored.plan), stored.code);
    kernel.is_loaded.store(true, std::memory_order_release);
  }
  return *kernel.executable;
}

Choice DispatchTable::choose(const Call& call) {
  const plan::Condition* broken = nullptr;
  for (size_t index = first_row(call.sizes); index < rows_.size(); ++index) {
    const Row& row = rows_[index];
    if (!contains(*row.interval, call.sizes)) continue;
    for (Kernel* kernel : row.variants) {
      const Executable& executable = load(*kernel);
      if (const plan::Condition* condition = executable.broken_precondition(call)) {
        broken = condition;
        continue;
      }
      Choice choice{&executable, kernel->config.c_str(), row.interval->shape.c_str(), executable.workspace_bytes(call),
                    row.interval->tuned ? Fallback::None : Fallback::UntunedSizes};
      if (broken && executable.plan().preconditions.empty()) {
        choice.fallback = Fallback::AnyLayout;
        choice.unmet = broken->message.c_str();
      }
      return choice;
    }
  }
  if (!broken) fail_as_untuned(call.sizes);
  fail(Status::NotTuned, stored_.signature.name, ": no stored variant takes these tensors at ",
       describe_sizes(call.sizes, stored_.signature), "; the last one needs: ", broken->message);
}

size_t DispatchTable::load_all() {
  for (auto& [id, kernel] : kernels_) load(kernel);
  return kernels_.size();
}

void DispatchTable::fail_as_untuned(std::span<const int64_t> sizes) const {
  constexpr size_t kMaxListed = 12;
  std::string stored;
  for (size_t i = 0; i < std::min(stored_.tunings.size(), kMaxListed); ++i) {
    const StoredTuning& tuning = stored_.tunings[i];
    stored +=
        concat("\n  ", tuning.shape, tuning.shape.empty() ? "" : " ", "for ", tuning.target, " on ", tuning.model);
  }
  if (stored_.tunings.size() > kMaxListed) stored += concat("\n  and ", stored_.tunings.size() - kMaxListed, " more");

  const std::string shape = describe_sizes(sizes, stored_.signature);
  fail(Status::NotTuned, stored_.signature.name, stored_.types.empty() ? "" : concat("<", stored_.types, ">"),
       " is not tuned", shape.empty() ? "" : " for ", shape, " on ", device_.info().model,
       policy_.target.empty() ? "" : " as ", policy_.target, "; run `tilewright tune` for it",
       helpful_option(stored_, device_.info(), sizes), ". Stored in ", database_.name(), ":", stored);
}

}  // namespace tilewright::runtime
