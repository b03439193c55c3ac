#include "runtime/weights/preparation.h"

#include <algorithm>

#include "runtime/error.h"
#include "runtime/plan/checksum.h"

namespace tilewright::runtime {

using ValueKind = plan::Value::Kind;

Preparation::Preparation(const LoadedModel& model, std::span<const int64_t> sizes, std::span<const int64_t> serials,
                         Device& device, const PreparedMemory& prepared)
    : model_(model),
      device_(device),
      sizes_(sizes.begin(), sizes.end()),
      digests_(model.plan().temporaries.size()),
      results_(digests_.size()),
      to_compute_(digests_.size()) {
  const plan::Model& plan = model.plan();
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const auto [min, max] = model.interval().bounds[i];
    if (min == max) sizes_[i] = min;
  }
  digest_results(serials);
  for (int call = 0; call < std::ssize(plan.calls); ++call) {
    if (plan.calls[call].prepares) continue;
    calls_later_.push_back(call);
    for (const auto& [kind, index] : plan.calls[call].arguments) {
      if (kind != ValueKind::Temporary || !plan.temporaries[index].prepared || results_[index]) continue;
      require_known(plan.temporaries[index].shape, call);
      if (const auto known = prepared.find(digests_[index]); known != prepared.end())
        results_[index] = known->second.lock();
      if (results_[index]) continue;
      results_[index] = device.allocate(bytes_of(plan.temporaries[index], plan.signature, sizes_));
      to_compute_[index] = results_[index].get();
    }
  }
  select_calls();
}

bool Preparation::writes(int call, size_t argument) const {
  return is_written(model_.piece_of(call).stored.signature.parameters[argument].role);
}

void Preparation::require_known(std::span<const plan::Formula> formulas, int call) const {
  for (const plan::Formula& formula : formulas) {
    require_known(formula.operands, call);
    if (formula.kind != plan::Formula::Kind::Size || sizes_[formula.value] >= 0) continue;
    fail(Status::InvalidArgument, model_.place_of(call), ": work on the weights needs the size ",
         model_.plan().signature.sizes[formula.value], ", which they leave open; tune for one value of it");
  }
}

// Equal work on the same weights gives equal digests, in any model.
void Preparation::digest_results(std::span<const int64_t> serials) {
  for (int call = 0; call < std::ssize(model_.plan().calls); ++call) {
    const plan::PieceCall& planned = model_.plan().calls[call];
    if (!planned.prepares) continue;
    require_known(planned.sizes, call);
    std::string text = planned.piece;
    for (const plan::Formula& size : planned.sizes) text += concat(" ", evaluate(size, {sizes_}));
    for (const int64_t slice : planned.slices) text += concat(" s", slice);
    for (const auto& [kind, index] : planned.arguments) {
      text += kind == ValueKind::Parameter ? concat(" w", serials[index]) : concat(" t", digests_[index]);
    }
    for (size_t i = 0; i < planned.arguments.size(); ++i) {
      if (writes(call, i)) digests_[planned.arguments[i].index] = plan::checksum({text, concat(i)});
    }
  }
}

// Those that lead to a result that is missing.
void Preparation::select_calls() {
  std::vector<int> is_needed(to_compute_.size());
  for (size_t i = 0; i < is_needed.size(); ++i) is_needed[i] = to_compute_[i] != nullptr;
  for (int call = static_cast<int>(model_.plan().calls.size()) - 1; call >= 0; --call) {
    const plan::PieceCall& planned = model_.plan().calls[call];
    bool is_wanted = false;
    for (size_t i = 0; planned.prepares && i < planned.arguments.size(); ++i) {
      is_wanted |= writes(call, i) && is_needed[planned.arguments[i].index];
    }
    if (!is_wanted) continue;
    calls_now_.push_back(call);
    for (const auto& [kind, index] : planned.arguments) {
      if (kind == ValueKind::Temporary) is_needed[index] = true;
    }
  }
  std::ranges::reverse(calls_now_);
}

void Preparation::mark_parameters(std::vector<int>& read_now, std::vector<int>& read_later) const {
  for (const bool now : {true, false}) {
    for (const int call : now ? calls_now_ : calls_later_) {
      for (const auto& [kind, index] : model_.plan().calls[call].arguments) {
        if (kind == ValueKind::Parameter) (now ? read_now : read_later)[index] = true;
      }
    }
  }
}

std::unique_ptr<Sequence> Preparation::run(std::span<const plan::Operand> operands, PreparedMemory& prepared,
                                           std::vector<SharedMemory>& memory) const {
  const Sequence sequence(model_, calls_now_, to_compute_);
  Sequence::State state;
  Call call{sizes_, operands};
  Choice choice;
  sequence.choose(call, state, choice);
  const Buffer workspace = device_.allocate(choice.workspace_bytes);
  call.workspace = workspace.get();
  // The caller's tensors may still be written on any stream, and later calls may prefetch the results.
  device_.synchronize();
  sequence.launch(call, state);
  device_.synchronize();

  std::vector<void*> addresses(results_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!results_[i]) continue;
    addresses[i] = results_[i].get();
    prepared[digests_[i]] = results_[i];
    memory.push_back(results_[i]);
  }
  return std::make_unique<Sequence>(model_, calls_later_, std::move(addresses));
}

}  // namespace tilewright::runtime
