// The value of one parameter in one call.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// Made by one of the functions below. It has no initialisers, so that an array of them costs a launch nothing.
struct Operand {
  void* data;  // Null for an empty tensor, and for an optional one that was left out.
  int rank;
  std::array<int64_t, kMaxRank> shape;    // In addressable units: 4-bit elements count in pairs.
  std::array<int64_t, kMaxRank> strides;  // Likewise. An input's may be negative or 0.
  int64_t integer;                        // An integer or bool scalar.
  double real;                            // A floating-point scalar.

  // Without `strides`, the tensor is dense and row-major.
  static Operand tensor(void* data, std::span<const int64_t> shape, const int64_t* strides = nullptr);
  static Operand integer_scalar(int64_t value) { return {nullptr, 0, {}, {}, value, static_cast<double>(value)}; }
  static Operand real_scalar(double value) { return {nullptr, 0, {}, {}, 0, value}; }

  // As `tensor`, in place. Strides that address nothing (along an extent of 1, or in an empty tensor) become the dense
  // ones, so that a plan can test density by comparing strides.
  void point_at(void* first, std::span<const int64_t> extents, const int64_t* steps);

  bool is_empty() const;
};

}  // namespace tilewright::plan
