// Some or all of a model's calls, ready to run in order through one workspace.
//
// The workspace holds the slots of the temporaries, and then whatever the running piece needs for itself. A slot may be
// reused by the very next call even where launches overlap: a kernel touches nothing but `const` tensors until its
// predecessor has ended, which had waited likewise.
#pragma once

#include "runtime/dispatch/table.h"

namespace tilewright::runtime {

// Throws where the temporary is impossible at these sizes of the model.
int64_t bytes_of(const plan::Temporary& temporary, const plan::Signature& signature, std::span<const int64_t> sizes);

// Thread-safe. It refers to the model.
class Sequence {
 public:
  // What `choose` leaves for `launch`. Given to the next call too, it saves choosing again where nothing has changed.
  struct State {
    const Sequence* owner = nullptr;  // Null where the rest is not valid.
    bool prefetch_const = false;
    std::vector<int64_t> model_sizes;
    std::vector<int64_t> temporary_bytes;
    std::vector<int64_t> slot_offsets;  // And the end of the last slot.
    std::vector<int64_t> sizes;         // These three are of all steps.
    std::vector<plan::Operand> operands;
    std::vector<Choice> choices;
  };

  // `outside` has an entry for each temporary: its address, or null for one in the workspace. Where a call may prefetch
  // `const` tensors, those outside count as such.
  Sequence(const LoadedModel& model, std::span<const int> calls, std::vector<void*> outside);

  // After this, `choose` allocates nothing.
  void make_room(State& state) const;
  // Chooses and loads each step's variant, so that a call that is not tuned launches nothing.
  // It adds their launches, workspace and fallback to `all`.
  void choose(const Call& call, State& state, Choice& all) const;
  void launch(const Call& call, State& state) const;

 private:
  struct Step {
    int call;
    size_t first_size;
    size_t first_operand;
    bool may_prefetch;  // No call of the sequence writes what the piece takes as `const`.
  };

  void lay_out(std::span<const int64_t> sizes, State& state) const;
  bool take_parameters(const Step& step, const Call& call, State& state) const;
  Choice choose_step(const Step& step, const Call& call, State& state) const;
  Call call_of(const Step& step, const Call& call, const State& state) const;

  const LoadedModel& model_;
  std::vector<void*> outside_;
  std::vector<int> slots_;  // Of each temporary; -1 for one that is outside or unused.
  int slot_count_ = 0;
  std::vector<Step> steps_;
  size_t size_count_ = 0;
  size_t operand_count_ = 0;
};

}  // namespace tilewright::runtime
