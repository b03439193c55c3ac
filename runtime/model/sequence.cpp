#include "runtime/model/sequence.h"

#include <algorithm>
#include <numeric>

#include "runtime/error.h"
#include "runtime/model/loaded_model.h"
#include "runtime/model/slots.h"
#include "runtime/plan/describe.h"

namespace tilewright::runtime {
namespace {

using plan::Operand;
using plan::Role;
constexpr auto kTemporary = plan::Value::Kind::Temporary;

// Stands for the workspace until it is known. A precondition may ask only for its alignment.
alignas(kWorkspaceAlignment) std::byte any_workspace;

// Negative where an extent is.
double count_bytes(const plan::Temporary& temporary, std::span<const int64_t> sizes) {
  double bytes = unit_bytes(temporary.type);
  for (const plan::Formula& formula : temporary.shape) {
    const int64_t extent = evaluate(formula, {sizes});
    if (extent < 0) return -1;
    const bool in_pairs = is_packed(temporary.type) && &formula == &temporary.shape.back();
    bytes *= static_cast<double>(in_pairs ? extent - extent / 2 : extent);
  }
  return bytes;
}

Operand slice_of(const Operand& whole, int64_t slice, const plan::Parameter& parameter) {
  if (slice >= whole.shape[0]) {
    fail(Status::InvalidArgument, parameter.name, " has ", whole.shape[0], " slices, and no slice ", slice);
  }
  const int64_t offset = whole.data ? slice * whole.strides[0] * unit_bytes(parameter.type) : 0;
  return Operand::tensor(static_cast<std::byte*>(whole.data) + offset, {&whole.shape[1], parameter.shape.size() - 1},
                         &whole.strides[1]);
}

}  // namespace

int64_t bytes_of(const plan::Temporary& temporary, const plan::Signature& signature, std::span<const int64_t> sizes) {
  const double bytes = count_bytes(temporary, sizes);
  // The limit keeps the sum of all temporaries within 63 bits.
  if (bytes >= 0 && bytes <= 0x1p46) return static_cast<int64_t>(bytes);
  fail(Status::InvalidArgument, signature.name, ": ", temporary.name,
       " would have a negative extent, or more than 2^46 bytes, for ", describe_sizes(sizes, signature));
}

Sequence::Sequence(const LoadedModel& model, std::span<const int> calls, std::vector<void*> outside)
    : model_(model), outside_(std::move(outside)) {
  const plan::Model& plan = model.plan();
  std::vector<int64_t> largest;
  for (const StoredInterval::Bound& bound : model.interval().bounds) largest.push_back(bound.max);

  std::vector<Lifetime> lifetimes(plan.temporaries.size());
  for (const int call : calls) {
    const plan::Signature& piece = model.piece_of(call).stored.signature;
    bool may_prefetch = true;
    for (size_t i = 0; i < piece.parameters.size(); ++i) {
      const auto [kind, index] = plan.calls[call].arguments[i];
      const bool is_constant =
          kind == kTemporary ? outside_[index] != nullptr : plan.signature.parameters[index].role == Role::Const;
      may_prefetch &= is_constant || piece.parameters[i].role != Role::Const;
      if (kind != kTemporary || outside_[index]) continue;
      Lifetime& life = lifetimes[index];
      life.last = static_cast<int>(steps_.size());
      if (life.first < 0) life = {life.last, life.last, count_bytes(plan.temporaries[index], largest)};
    }
    steps_.push_back({call, size_count_, operand_count_, may_prefetch});
    size_count_ += piece.sizes.size();
    operand_count_ += piece.parameters.size();
  }
  slots_ = assign_slots(lifetimes);
  for (const int slot : slots_) slot_count_ = std::max(slot_count_, slot + 1);
}

void Sequence::make_room(State& state) const {
  state.owner = nullptr;
  state.model_sizes.resize(model_.plan().signature.sizes.size());
  state.temporary_bytes.resize(slots_.size());
  state.slot_offsets.resize(slot_count_ + 1);
  state.sizes.resize(size_count_);
  state.operands.resize(operand_count_);
  state.choices.resize(steps_.size());
}

void Sequence::lay_out(std::span<const int64_t> sizes, State& state) const {
  constexpr int64_t kAlignment = kWorkspaceAlignment;
  make_room(state);
  std::ranges::copy(sizes, state.model_sizes.begin());
  std::ranges::fill(state.slot_offsets, 0);
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i] < 0 && !outside_[i]) continue;
    const int64_t bytes = bytes_of(model_.plan().temporaries[i], model_.plan().signature, sizes);
    state.temporary_bytes[i] = bytes;
    if (outside_[i]) continue;
    int64_t& slot_bytes = state.slot_offsets[slots_[i] + 1];
    slot_bytes = std::max(slot_bytes, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  }
  std::partial_sum(state.slot_offsets.begin(), state.slot_offsets.end(), state.slot_offsets.begin());
}

// Returns whether a tensor has moved, or has other strides.
bool Sequence::take_parameters(const Step& step, const Call& call, State& state) const {
  bool has_changed = false;
  const plan::PieceCall& planned = model_.plan().calls[step.call];
  for (size_t i = 0; i < planned.arguments.size(); ++i) {
    const auto [kind, index] = planned.arguments[i];
    if (kind == kTemporary) continue;
    const Operand* given = &call.operands[index];
    Operand part;
    if (const int64_t slice = planned.slice_of(i); slice >= 0) {
      part = slice_of(*given, slice, model_.plan().signature.parameters[index]);
      given = &part;
    }
    Operand& taken = state.operands[step.first_operand + i];
    has_changed |= given->data != taken.data ||
                   !std::equal(given->strides.begin(), given->strides.begin() + given->rank, taken.strides.begin());
    taken = *given;
  }
  return has_changed;
}

Choice Sequence::choose_step(const Step& step, const Call& call, State& state) const {
  const plan::PieceCall& planned = model_.plan().calls[step.call];
  const LoadedModel::Piece& piece = model_.piece_of(step.call);
  const plan::Signature& signature = piece.stored.signature;
  const Call piece_call = call_of(step, call, state);
  for (size_t i = 0; i < planned.sizes.size(); ++i) {
    state.sizes[step.first_size + i] = evaluate(planned.sizes[i], {call.sizes});
  }

  bool writes = false;
  for (size_t i = 0; i < planned.arguments.size(); ++i) {
    const plan::Parameter& declared = signature.parameters[i];
    const auto [kind, index] = planned.arguments[i];
    Operand& operand = state.operands[step.first_operand + i];
    int64_t shape[plan::kMaxRank];
    double bytes = unit_bytes(declared.type);
    bool fits = true;
    for (int axis = 0; axis < std::ssize(declared.shape); ++axis) {
      shape[axis] = stored_extent(declared, axis, piece_call.sizes);
      bytes *= static_cast<double>(shape[axis]);
      fits &= kind == kTemporary ? shape[axis] >= 0 : shape[axis] == operand.shape[axis];
    }
    if (kind == kTemporary) {
      fits &= bytes == static_cast<double>(state.temporary_bytes[index]);
      operand.point_at(outside_[index] ? outside_[index] : &any_workspace, {shape, declared.shape.size()}, nullptr);
    }
    if (!fits) {
      fail(Status::Damaged, planned.piece, " is passed the wrong shape for ", describe(declared, signature), " at ",
           describe_sizes(piece_call.sizes, signature));
    }
    writes |= is_written(declared.role) && operand.data;
  }
  if (const plan::Condition* broken = first_broken(signature.requirements, {piece_call.sizes})) {
    fail(Status::InvalidArgument, broken->message, ", but the sizes are ", describe_sizes(piece_call.sizes, signature));
  }
  if (!writes) return {};
  Choice choice = piece.table->choose(piece_call);
  if (choice.fallback == Fallback::AnyLayout) choice.unmet = model_.translate(step.call, choice.unmet);
  return choice;
}

Call Sequence::call_of(const Step& step, const Call& call, const State& state) const {
  const plan::PieceCall& planned = model_.plan().calls[step.call];
  return {.sizes = {state.sizes.data() + step.first_size, planned.sizes.size()},
          .operands = {state.operands.data() + step.first_operand, planned.arguments.size()},
          .stream = call.stream,
          .overlap = call.overlap,
          .prefetch_const = call.prefetch_const && step.may_prefetch};
}

void Sequence::choose(const Call& call, State& state, Choice& all) const {
  const bool repeats = state.owner == this && state.prefetch_const == call.prefetch_const &&
                       std::ranges::equal(state.model_sizes, call.sizes);
  state.owner = nullptr;
  state.prefetch_const = call.prefetch_const;
  if (!repeats) lay_out(call.sizes, state);

  for (size_t i = 0; i < steps_.size(); ++i) {
    Choice& choice = state.choices[i];
    try {
      if (take_parameters(steps_[i], call, state) || !repeats) choice = choose_step(steps_[i], call, state);
    } catch (const Error& error) {
      fail(error.status(), model_.describe(steps_[i].call), ": ", error.what());
    }
    all.launches += choice.launches;
    all.workspace_bytes = std::max(all.workspace_bytes, choice.workspace_bytes);
    if (choice.fallback == Fallback::None || all.fallback == Fallback::AnyLayout) continue;
    all.fallback = choice.fallback;
    all.unmet = choice.unmet;
  }
  all.workspace_bytes += state.slot_offsets.back();
  state.owner = this;
}

void Sequence::launch(const Call& call, State& state) const {
  auto* const workspace = static_cast<std::byte*>(call.workspace);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!state.choices[i].executable) continue;
    Operand* operand = state.operands.data() + steps_[i].first_operand;
    for (const auto& [kind, index] : model_.plan().calls[steps_[i].call].arguments) {
      if (kind == kTemporary && slots_[index] >= 0 && operand->data) {
        operand->data = workspace + state.slot_offsets[slots_[index]];
      }
      ++operand;
    }
    Call piece_call = call_of(steps_[i], call, state);
    piece_call.workspace = workspace + state.slot_offsets.back();
    state.choices[i].executable->launch(piece_call);
  }
}

}  // namespace tilewright::runtime
