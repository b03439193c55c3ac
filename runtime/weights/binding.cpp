#include "runtime/weights/binding.h"

#include <algorithm>
#include <utility>

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/sizes.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"
#include "runtime/weights/names.h"
#include "runtime/weights/preparation.h"

namespace tilewright::runtime {
namespace {

using plan::Parameter;
using plan::Role;

// A weight that only preparations read is freed after them. Calls still need its shape, so it becomes a view of this.
alignas(8) std::byte no_memory;
int64_t no_strides[plan::kMaxRank];

// The sizes that have one value in all that the operator is tuned for; the others are negative.
std::vector<int64_t> fixed_sizes(const StoredOperator& stored, const DispatchPolicy& policy) {
  std::vector<int64_t> sizes;
  for (const StoredTuning& tuning : stored.tunings) {
    for (const StoredInterval& interval : tuning.intervals) {
      if (!interval.tuned && !policy.allow_untuned_sizes) continue;
      for (size_t i = 0; i < interval.bounds.size(); ++i) {
        const auto [min, max] = interval.bounds[i];
        if (sizes.size() == i) sizes.push_back(min);
        if (sizes[i] != min || sizes[i] != max) sizes[i] = -1;
      }
    }
  }
  sizes.resize(stored.signature.sizes.size(), -1);
  return sizes;
}

}  // namespace

Binding::Binding(std::span<const StoredOperator> overloads, Placements& placements, const DispatchPolicy& policy,
                 std::shared_ptr<Weights> weights)
    : set_(std::move(weights)) {
  const std::scoped_lock lock(set_->mutex_);
  Placements::Scope scope;
  placement_ = &placements.enter(set_->ordinal_, scope);
  find_weights(overloads);
  keep_fitting(overloads, policy);
  keep_loaded(overloads[original_overloads_.front()].signature);
  if (overloads_.size() == 1) signature_ = &overloads[original_overloads_.front()].signature;
  // Calls may fetch the weights before the work ahead of them has ended.
  placement_->device->synchronize();
}

void Binding::find_weights(std::span<const StoredOperator> overloads) {
  const plan::Signature& signature = overloads.front().signature;
  std::vector<std::string> names;
  names.reserve(set_->by_name_.size());
  for (const auto& [name, weight] : set_->by_name_) names.push_back(name);
  const std::vector<std::string> found = match_names(wanted_names(signature), names);

  weights_.resize(found.size());
  arguments_.resize(found.size());
  is_read_by_calls_.resize(found.size());
  std::vector<std::string> missing;
  for (int i = 0; i < std::ssize(found); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (!found[i].empty()) {
      weights_[i] = set_->by_name_[found[i]];
      take(i, parameter, signature.name);
    } else if (parameter.role != Role::Const) {
      open_parameters_.push_back(i);
    } else if (!parameter.optional) {
      missing.push_back(parameter.name);
    }
  }
  if (missing.empty()) return;
  std::erase_if(names, [&](const std::string& name) { return std::ranges::count(found, name) > 0; });
  fail(Status::NotFound, signature.name, ": no weight is given for ", some_of(missing),
       set_->origins_.empty() ? "" : " in ", set_->origins_, "; add it under that name",
       names.empty() ? "" : ". Those that are left over are ", some_of(names));
}

void Binding::take(int index, const Parameter& parameter, const std::string& operator_name) {
  Weight& weight = *weights_[index];
  const bool is_inout = parameter.role == Role::InOut;
  if (is_inout && !weight.is_writable) {
    fail(Status::InvalidArgument, operator_name, ": ", weight.stored.name,
         " is written, but is read-only; pass a copy");
  }
  if (is_inout ? weight.is_bound_as_const : parameter.role == Role::Const && weight.is_bound_as_inout) {
    fail(Status::InvalidArgument, operator_name, ": ", weight.stored.name,
         " would be bound as `const` by one operator and as `inout` by another; declare it without `const`");
  }
  std::vector<int64_t>& shape = weight.stored.shape;
  arguments_[index] = {&no_memory,   set_->place_, static_cast<int>(shape.size()),
                       weight.dtype, shape.data(), no_strides};
}

void Binding::keep_fitting(std::span<const StoredOperator> overloads, const DispatchPolicy& policy) {
  std::optional<Error> objection;
  for (size_t overload = 0; overload < overloads.size(); ++overload) {
    const StoredOperator& stored = overloads[overload];
    const plan::Signature named = with_weights_names(stored.signature);
    std::vector<int64_t> sizes = fixed_sizes(stored, policy);
    bool has_types = false;
    try {
      check_types(named);
      has_types = true;
      bind_shown_sizes(named, arguments_, sizes);
      placement_->tables[overload]->require(sizes);
    } catch (const Error& error) {
      if (!error.is_users_mistake()) throw;
      if (!objection || has_types) objection = error;
      continue;
    }
    prepare(stored.signature, sizes, *placement_->tables[overload]);
    original_overloads_.push_back(overload);
    StoredOperator& left = overloads_.emplace_back();
    left.types = stored.types;
    left.content = stored.content;
    left.revision = stored.revision;
    left.signature.name = stored.signature.name;
    left.signature.sizes = stored.signature.sizes;
    for (const int i : open_parameters_) left.signature.parameters.push_back(stored.signature.parameters[i]);
  }
  if (overloads_.empty()) throw Error(*objection);
}

// For messages.
plan::Signature Binding::with_weights_names(plan::Signature signature) const {
  for (size_t i = 0; i < weights_.size(); ++i) {
    std::string& name = signature.parameters[i].name;
    if (weights_[i] && weights_[i]->stored.name != name) name = concat(weights_[i]->stored.name, " (", name, ")");
  }
  return signature;
}

void Binding::check_types(const plan::Signature& signature) const {
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (!weights_[i] || match_type(weights_[i]->dtype, parameter.type) != TypeMatch::None) continue;
    fail(Status::InvalidArgument, signature.name, ": the weight ", parameter.name, " has the type ",
         weights_[i]->stored.type_name, ", not ", name_of(parameter.type), "; convert it, or tune for that type");
  }
}

void Binding::prepare(const plan::Signature& signature, std::span<const int64_t> sizes, DispatchTable& table) {
  const DispatchTable::Coverage coverage = table.coverage(sizes);
  if (coverage.has_kernels) std::ranges::fill(is_read_by_calls_, true);
  std::vector<int64_t> serials(weights_.size());
  for (size_t i = 0; i < serials.size(); ++i) serials[i] = weights_[i] ? weights_[i]->serial : 0;

  for (const LoadedModel* model : coverage.models) {
    if (sequences_.contains(model)) continue;
    const Preparation preparation(*model, sizes, serials, set_->device(), set_->prepared_);
    std::vector<int> is_read_now(weights_.size());
    preparation.mark_parameters(is_read_now, is_read_by_calls_);
    std::vector<SharedMemory> for_now;
    std::vector<plan::Operand> operands(weights_.size());
    for (int i = 0; i < std::ssize(weights_); ++i) {
      if (!weights_[i]) continue;
      const DLTensor unread = arguments_[i];
      if (is_read_now[i]) (is_read_by_calls_[i] ? memory_ : for_now).push_back(load(i, signature));
      operands[i] = operand_of(std::exchange(arguments_[i], unread), signature.parameters[i], signature.name);
    }
    sequences_[model] = preparation.run(operands, set_->prepared_, memory_);
  }
}

// Points the argument at the weight's data.
SharedMemory Binding::load(int index, const plan::Signature& signature) {
  Weight& weight = *weights_[index];
  SharedMemory memory = set_->load(weight);
  arguments_[index].data = memory ? memory.get() : weight.data;
  arguments_[index].strides = weight.strides.empty() ? nullptr : weight.strides.data();
  operand_of(arguments_[index], signature.parameters[index], signature.name);
  return memory;
}

void Binding::keep_loaded(const plan::Signature& signature) {
  for (int i = 0; i < std::ssize(weights_); ++i) {
    if (!weights_[i]) continue;
    const Role role = signature.parameters[i].role;
    if (role == Role::InOut || (is_read_by_calls_[i] && !signature.parameters[i].optional)) {
      memory_.push_back(load(i, signature));
    }
    if (role == Role::InOut) weights_[i]->kept = memory_.back();
    weights_[i]->is_bound_as_inout |= role == Role::InOut;
    weights_[i]->is_bound_as_const |= role == Role::Const;
  }
}

// A call checks its sizes and its device against one weight of each shape. The others need no looking at again.
void Binding::fill(std::vector<DLTensor>& arguments, BoundArguments::Room& room) const {
  std::vector<DLTensor> unsettled = arguments_;
  room.make(unsettled.size());
  std::map<std::string, int> counts;
  for (size_t i = 0; signature_ && i < unsettled.size(); ++i) {
    if (!weights_[i]) continue;
    const Parameter& parameter = signature_->parameters[i];
    const std::string shape = concat(is_packed(parameter.type), describe_shape(parameter, *signature_),
                                     plan::describe_extents(weights_[i]->stored.shape));
    if (++counts[shape] == 1) continue;
    room.operands[i] = operand_of(std::exchange(unsettled[i], {.device = set_->place_}), parameter, signature_->name);
    room.footprints[i] = footprint_of(room.operands[i], unit_bytes(parameter.type)).value_or(Footprint{});
    room.is_settled[i] = true;
  }
  arguments = std::move(unsettled);
}

const Sequence& Binding::sequence_of(const LoadedModel& model) const { return *sequences_.at(&model); }

void Binding::make_room(Sequence::State& state) const {
  for (const auto& [model, sequence] : sequences_) sequence->make_room(state);
}

}  // namespace tilewright::runtime
