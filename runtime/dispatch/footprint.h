// The memory that a tensor touches.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/plan/operand.h"

namespace tilewright::runtime {

// The bytes from the lowest that it touches to the highest, gaps included. Empty for an empty tensor.
struct Footprint {
  uintptr_t begin;
  uintptr_t end;

  bool meets(const Footprint& other) const { return begin < other.end && other.begin < end; }
};

// Nothing for a tensor that has, or spans, more than kMaxElements.
std::optional<Footprint> footprint_of(const plan::Operand& tensor, int unit_bytes);

// Whether two indices may name one element, as in a broadcast view. It may say so wrongly for interleaved axes.
bool may_repeat_elements(const plan::Operand& tensor);

// Whether the tensors are different column slices of one matrix: their footprints meet, but they share no byte.
bool are_side_by_side(const plan::Operand& a, int a_unit_bytes, const plan::Operand& b, int b_unit_bytes);

}  // namespace tilewright::runtime
