// Reads an operator's sizes off the shapes of its arguments.
#pragma once

#include <span>

#include "runtime/include/tilewright/tilewright.h"
#include "runtime/plan/plan.h"

namespace tilewright::runtime {

// Fills `sizes`, and checks every given argument's shape and the signature's requirements against them.
// A size that appears only inside arithmetic is solved for. Where rounding leaves a choice, as in `k / 128` or along
// a 4-bit axis, the value that divides evenly is taken, unless `stated` names another.
void bind_sizes(const plan::Signature& signature, std::span<const DLTensor> arguments, std::span<const tw_size> stated,
                std::span<int64_t> sizes);

// For some of a call's arguments. It fills in those negative `sizes` to which they leave one value, and checks the
// shapes that are then known.
void bind_shown_sizes(const plan::Signature& signature, std::span<const DLTensor> arguments, std::span<int64_t> sizes);

}  // namespace tilewright::runtime
