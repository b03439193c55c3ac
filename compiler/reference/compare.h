// Judges a kernel's output against the reference.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/reference/reference.h"

namespace tilewright::reference {

struct Comparison {
  int64_t compared = 0;  // Elements with a finite bound.
  int64_t wrong = 0;
  double relative_error = 0;  // ‖actual − reference‖ / ‖reference‖ over the finite floats compared.
  std::string message;        // Names the first wrong element; empty where none is.

  bool passed() const { return wrong == 0; }
};

// What a comparison with an expectation can tell.
struct Strength {
  int64_t judged = 0;      // Elements whose bound is small beside the values of their tensor.
  std::string blind_spot;  // Names a tensor that would pass even as zeros, and says why; empty where there is none.
};

Strength strength_of(const Expectation& expectation);

// `actual` is the whole tensor.
Comparison compare(const ExpectedTensor& expected, const HostTensor& actual);

// `gathered` has rank 1 and holds the elements at the positions of `expected.elements`, in that order.
Comparison compare_gathered(const ExpectedTensor& expected, const HostTensor& gathered);

}  // namespace tilewright::reference
