// What an operator must compute, and how far a correct kernel may stray from it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/operator.h"
#include "compiler/reference/host_tensor.h"
#include "compiler/reference/pattern.h"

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
  int parameter = 0;  // Or the number of a `let`.
  std::string name;
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  std::vector<ExpectedElement> elements;  // All of them or a sample, by ascending position.
};

// One for each `inout` tensor and each output, in the order of the parameters, then one for each intermediate.
using Expectation = std::vector<ExpectedTensor>;

struct Sampling {
  // A tensor with more elements is sampled: corners, edges, the borders of likely tiles, and random places.
  // With any limit at all, elements that are very costly to compute are sampled more thinly still.
  int64_t max_elements = INT64_MAX;
  uint64_t seed = 0;
  // With a limit on elements, it stops after about this many steps, of some 20 ns each, even with no element done.
  int64_t most_work = 1 << 30;
};

// What may be taken as known.
struct Premises {
  // The float inputs are random, so that the roundings of 16-bit operands partly cancel in later sums too.
  bool errors_cancel = false;
  Pattern pattern;  // That the arguments have.
  // What a kernel made of some `let`s, by their numbers. Each is expected too, and its readers take it as it is here.
  std::map<int, HostTensor> intermediates;
};

// Evaluates only what the chosen elements depend on, on all cores. `arguments` is not changed.
Expectation expect(const ir::Operator& op, const Arguments& arguments, const Sampling& sampling = {},
                   const Premises& premises = {});

// The reference's own results, rounded to their types: one for each parameter, absent for pure inputs.
std::vector<HostTensor> interpret(const ir::Operator& op, const Arguments& arguments);

}  // namespace tilewright::reference
