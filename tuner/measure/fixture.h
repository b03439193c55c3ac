// An operator's tensors at one point, and what a kernel must make of them. One fixture serves every candidate.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "runtime/launch/executable.h"
#include "tuner/input/tensors.h"
#include "tuner/measure/guarded_tensor.h"

namespace tilewright::tuner {

// A fixture holds its tensors at least twice: a clean copy restores the inputs before each check.
inline constexpr int kFixtureCopies = 2;

class Fixture {
 public:
  // Without `with_reference`, kernels can be timed but not checked. `known` saves computing it again.
  Fixture(Rig& rig, const ir::Operator& op, const GivenTensors& given, SizePoint point, Layout layout,
          bool with_reference, const reference::Expectation* known = nullptr);

  // Roughly the device memory that such a fixture takes, once it has been timed.
  static double footprint(const Rig& rig, const ir::Operator& op, const SizePoint& point);

  const reference::Expectation& expectation() const { return expectation_; }
  Rig& rig() const { return rig_; }
  runtime::Call call(int copy) const;

  // Makes the copies that timed calls rotate through, the first time, and returns their number.
  int rotation();

  // Gives copy 0 fresh inputs and poisoned outputs.
  void reset(uint8_t poison);
  // Undoes what timed calls have done to `inout` tensors.
  void undo_drift();
  bool drifts() const { return !inout_.empty(); }

  struct Inspection {
    std::string mistake;  // Empty where none was seen.
    bool wrote_outside = false;
    std::map<std::string, std::vector<bool>> poisoned;  // The outputs that still hold poison, and where.
  };
  // Unless `thorough`, a very large output is read only at some of the expected elements.
  Inspection inspect(bool thorough) const;

 private:
  void add_operands(int read_copy, int written_copy);

  Rig& rig_;
  SizePoint point_;
  std::vector<plan::Operand> scalars_;  // For every parameter; the tensors' are placeholders.
  std::map<int, GuardedTensor> tensors_;
  std::vector<int> inout_;
  std::set<int> written_;
  std::vector<std::vector<plan::Operand>> operands_;  // For each copy.
  bool has_rotation_ = false;
  reference::Expectation expectation_;
};

}  // namespace tilewright::tuner
