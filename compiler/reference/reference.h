// What an operator must compute, and how far a correct kernel may stray from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"

namespace tilewright::reference {

struct ExpectedElement {
  int64_t position = 0;  // Row-major, in elements.
  double real = 0;       // For floats: the f64 reference, before the store rounds it.
  int64_t integer = 0;   // For integers and booleans.
  // The most that a correct kernel's value differs from it before the store. Infinite where a choice
  // that may go either way leaves the element open.
  double bound = 0;
};

struct ExpectedTensor {
  int parameter = 0;
  std::string name;
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::vector<ExpectedElement> elements;  // All of them or a sample, by ascending position.
};

// One for each `inout` tensor and each output, in the order of the parameters.
using Expectation = std::vector<ExpectedTensor>;

struct Sampling {
  // A tensor with more elements is sampled: corners, edges, the borders of likely tiles, and random places.
  // With any limit at all, elements that are very costly to compute are sampled more thinly still.
  int64_t max_elements = INT64_MAX;
  uint64_t seed = 0;
};

// Evaluates only what the chosen elements depend on, on all cores. `arguments` is not changed.
Expectation expect(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling = {});

// The reference's own results, rounded to their types: one for each parameter, absent for pure inputs.
std::vector<HostTensor> interpret(const ir::Operator& op, const Arguments& arguments);

}  // namespace tilewright::reference
