#include "runtime/dispatch/table.h"

#include <algorithm>

#include "runtime/dispatch/kinship.h"
#include "runtime/error.h"
#include "runtime/model/loaded_model.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {
namespace {

bool contains(StoredInterval::Bound bound, int64_t size) { return bound.min <= size && size <= bound.max; }

bool contains(const StoredInterval& interval, std::span<const int64_t> sizes) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!contains(interval.bounds[i], sizes[i])) return false;
  }
  return true;
}

bool may_contain(const StoredInterval& interval, std::span<const int64_t> sizes) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] >= 0 && !contains(interval.bounds[i], sizes[i])) return false;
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
    Row& row = rows_.emplace_back(Row{&interval, tuning.model == kAnyDevice});
    for (const int64_t id : interval.kernels) {
      row.variants.push_back(&kernels_[id]);
      row.variants.back()->id = id;
      row.variants.back()->interval = &interval;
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

const DispatchTable::Kernel& DispatchTable::load(Kernel& kernel) {
  if (kernel.is_loaded.load(std::memory_order_acquire)) return kernel;
  const std::scoped_lock lock(loading_);
  if (kernel.is_loaded) return kernel;
  StoredKernel stored = database_.read_kernel(stored_, kernel.id);
  kernel.config = std::move(stored.config);
  if (stored.model) {
    kernel.model =
        std::make_shared<LoadedModel>(database_, std::move(*stored.model), *kernel.interval, device_, policy_);
  } else {
    kernel.executable = std::make_unique<Executable>(device_, stored_.signature, std::move(stored.plan), stored.code);
  }
  kernel.is_loaded.store(true, std::memory_order_release);
  return kernel;
}

Choice DispatchTable::choose(const Call& call) {
  const plan::Condition* broken = nullptr;
  for (size_t index = first_row(call.sizes); index < rows_.size(); ++index) {
    const Row& row = rows_[index];
    if (!contains(*row.interval, call.sizes)) continue;
    for (Kernel* kernel : row.variants) {
      if (const LoadedModel* model = load(*kernel).model.get()) {
        if (!model->objection().empty()) continue;
        return {.config = kernel->config.c_str(), .interval = row.interval->shape.c_str(), .model = model};
      }
      const Executable& executable = *kernel->executable;
      if (const plan::Condition* condition = executable.broken_precondition(call)) {
        broken = condition;
        continue;
      }
      Choice choice{&executable, kernel->config.c_str(), row.interval->shape.c_str(), executable.workspace_bytes(call),
                    row.interval->tuned ? Fallback::None : Fallback::UntunedSizes};
      choice.launches = executable.plan().launches.size();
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
  size_t count = 0;
  for (auto& [id, kernel] : kernels_) {
    const LoadedModel* model = load(kernel).model.get();
    if (!model || model->objection().empty()) count += 1 + (model ? model->load_all() : 0);
  }
  return count;
}

DispatchTable::Coverage DispatchTable::coverage(std::span<const int64_t> sizes) {
  Coverage found;
  for (const Row& row : rows_) {
    if (!may_contain(*row.interval, sizes) || row.variants.empty()) continue;
    const LoadedModel* model = row.is_model ? load(*row.variants[0]).model.get() : nullptr;
    found.has_kernels |= !model;
    if (model && model->objection().empty()) found.models.push_back(model);
  }
  return found;
}

void DispatchTable::require(std::span<const int64_t> sizes) {
  if (const Coverage found = coverage(sizes); !found.has_kernels && found.models.empty()) fail_as_untuned(sizes);
}

void DispatchTable::fail_as_untuned(std::span<const int64_t> sizes) {
  for (const Row& row : rows_) {
    if (!row.is_model || !may_contain(*row.interval, sizes) || row.variants.empty()) continue;
    const LoadedModel* model = load(*row.variants[0]).model.get();
    if (model) fail(Status::NotTuned, database_.name(), ": ", model->objection());
  }
  constexpr size_t kMaxListed = 12;
  std::string stored;
  for (size_t i = 0; i < std::min(stored_.tunings.size(), kMaxListed); ++i) {
    const StoredTuning& tuning = stored_.tunings[i];
    stored += concat("\n  ", tuning.shape, tuning.shape.empty() ? "" : " ", "for ", tuning.target, " on ", tuning.model,
                     tuning.model == kAnyDevice ? " device that its pieces are tuned on" : "");
  }
  if (stored_.tunings.size() > kMaxListed) stored += concat("\n  and ", stored_.tunings.size() - kMaxListed, " more");

  const std::string shape = describe_sizes(sizes, stored_.signature);
  fail(Status::NotTuned, stored_.signature.name, stored_.types.empty() ? "" : concat("<", stored_.types, ">"),
       " is not tuned", shape.empty() ? "" : " for ", shape, " on ", device_.info().model,
       policy_.target.empty() ? "" : " as ", policy_.target, "; run `tilewright tune` for it",
       helpful_option(stored_, device_.info(), sizes), ". Stored in ", database_.name(), ":", stored);
}

}  // namespace tilewright::runtime
