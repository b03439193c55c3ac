// An operator's tensors at one point, and what a kernel must make of them. One fixture serves every candidate.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "runtime/launch/executable.h"
#include "tuner/measure/examiner.h"
#include "tuner/measure/guarded_tensor.h"

namespace tilewright::tuner {

// A fixture holds its tensors at least twice: a clean copy restores the inputs before each check.
inline constexpr int kFixtureCopies = 2;

class Fixture {
 public:
  // Without an examiner, kernels can be timed but not checked. It and `op` must outlive the fixture.
  Fixture(Rig& rig, const ir::Operator& op, const reference::Arguments& timed, Layout layout,
          const Examiner* examiner = nullptr);

  // Roughly the device memory that such a fixture takes, once it has been timed.
  static double footprint(const Rig& rig, const ir::Operator& op, const SizePoint& point);

  const ir::Operator& op() const { return op_; }
  const Examiner& examiner() const { return *examiner_; }
  Rig& rig() const { return rig_; }
  // The copy that is checked: copy 0, but for the inputs that the examiner changes.
  static constexpr int kChecked = -1;
  runtime::Call call(int copy) const;

  // Makes the copies that timed calls rotate through, the first time, and returns their number.
  int rotation();

  // Gives the checked copy fresh inputs and poisoned outputs.
  void reset(uint8_t poison);
  // Undoes what timed calls have done to `inout` tensors.
  void undo_drift();
  bool drifts() const { return !inout_.empty(); }

  struct Inspection {
    std::string mistake;  // Empty where none was seen.
    bool wrote_outside = false;
    std::map<std::string, std::vector<bool>> poisoned;  // The outputs that still hold poison, and where.
    reference::Strength strength;
  };
  // Unless `thorough`, a very large output is read only at some of the expected elements.
  Inspection inspect(const reference::Expectation& expectation, bool thorough) const;

 private:
  void add_operands(int read_copy, int written_copy);

  Rig& rig_;
  const ir::Operator& op_;
  const Examiner* examiner_;
  SizePoint point_;
  std::vector<plan::Operand> scalars_;  // For every parameter; the tensors' are placeholders.
  std::map<int, GuardedTensor> tensors_;
  std::map<int, GuardedTensor> stand_ins_;  // For the check.
  std::vector<int> inout_;
  std::set<int> written_;
  std::vector<std::vector<plan::Operand>> operands_;  // For each copy.
  std::vector<plan::Operand> checked_operands_;
  bool has_rotation_ = false;
};

}  // namespace tilewright::tuner
