// Operators that between them reach every family and every path of the tensor-core kernels.
#pragma once

#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <vector>

namespace tilewright::test_support {

// Gives an element's value, from its row-major position and the value that was drawn for it.
using Edit = std::function<double(int64_t position, double drawn)>;

struct Case {
  std::string name;
  std::string source;  // A built-in's name, or an operator's text. `.grad` may follow.
  // Each size's value in each call; a shorter list repeats. The operator is compiled for the ranges that they span.
  std::map<std::string, std::vector<int64_t>> sizes;
  std::string types = {};
  std::vector<std::string> configs = {};   // For sm_90a, in addition to those sampled.
  std::map<std::string, Edit> edits = {};  // Of random inputs, by name.
  std::vector<std::string> host_configs = {};
  std::map<std::string, int64_t> range_ends = {};  // Of the sizes whose ranges go further than any call.
  bool allows_gaps = true;  // False where a tile reads several axes as one row, so that no sibling takes every view.
};

inline void PrintTo(const Case& example, std::ostream* stream) { *stream << example.name; }

const std::vector<Case>& general_cases();
const std::vector<Case>& product_cases();
// Each has a fused layout, and its `configs` are of that.
const std::vector<Case>& sweep_cases();

}  // namespace tilewright::test_support
