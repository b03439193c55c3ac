// A case's kernels in a database, called through the public interface as an application would.
#pragma once

#include <tilewright/tilewright.hpp>

#include "compiler/reference/reference.h"
#include "tests/runtime/support/scratch_database.h"
#include "tests/schedules/support/checker.h"
#include "tests/schedules/support/placed.h"

namespace tilewright::test_support {

class StoredCase {
 public:
  // The variants are the case's first configuration on Hopper, or else the default; with `takes_views` its siblings;
  // and then the general one.
  StoredCase(const Case& example, const Bench& bench, bool takes_views = false);

  const Bench bench;
  const Space space;
  const plan::Signature signature;
  std::optional<tw::Operator> op;

 private:
  test::ScratchDatabase database_;
};

// The tensors of one call, on the device.
class StoredCall {
 public:
  // Parameters that `layouts` leaves out are dense.
  StoredCall(const StoredCase& stored, reference::Arguments inputs, const std::map<int, Layout>& layouts = {});

  void launch(void* stream = nullptr) const { stored_.op->launch(arguments, stream); }
  void expect_right_results() const;

  std::vector<DLTensor> arguments;

 private:
  const StoredCase& stored_;
  reference::Arguments inputs_;
  std::map<int, Placed> placed_;
};

}  // namespace tilewright::test_support
