// The data that an operator is tuned on: what `--in` gives, and random values within `--bounds` for the rest.
#pragma once

#include "compiler/reference/input_ranges.h"
#include "tuner/input/subject.h"
#include "tuner/input/tensors.h"

namespace tilewright::tuner {

struct Inputs {
  Inputs() = default;
  Inputs(const ir::Operator& op, const Subject& subject);  // Throws UserError.

  // The same every time.
  reference::Arguments at(const ir::Operator& op, const SizePoint& point) const;

  GivenTensors given;
  reference::StatedBounds bounds;
};

struct NamedBounds {
  std::string name;
  double least = 0;
  double greatest = 0;
};

// `len=1..4096,x=-1..1`. These throw UserError.
std::vector<NamedBounds> parse_bounds(const std::string& text);
reference::StatedBounds checked_bounds(const ir::Operator& op, const Subject& subject);

}  // namespace tilewright::tuner
