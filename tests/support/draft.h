// A random operator while it is being written.
#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "compiler/reference/random_bits.h"
#include "tests/support/random_case.h"

namespace tilewright::test_support {

class Dice : public reference::RandomStream {
 public:
  using RandomStream::RandomStream;
  bool chance(int percent) { return below(100) < percent; }

  template <typename T = const char*>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int64_t>(choices.size()))];
  }

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(static_cast<int64_t>(choices.size()))];
  }
};

enum class Kind { Real, Integer, Boolean };

struct Dimension {
  std::string text;
  int64_t most = 0;

  bool operator==(const Dimension&) const = default;
};

struct Index {
  std::string name;
  Dimension along;
};

struct DraftTensor {
  std::string name;
  Kind kind = Kind::Real;
  std::vector<Dimension> shape;
};

struct Draft {
  Draft(uint64_t seed, const CaseOptions& case_options) : dice(seed), options(case_options) {}

  Dice dice;
  CaseOptions options;
  std::vector<Dimension> sizes;
  std::set<std::string> never_empty;  // Sizes that an argmax runs over.
  std::set<std::string> used_sizes;
  std::set<std::string> declared_sizes;  // Those that a parameter's shape gives away.
  std::vector<std::string> inputs, outputs, statements;
  std::vector<DraftTensor> readable;
  std::vector<Index> scope;
  int names = 0;

  std::string new_name(const char* stem) { return stem + std::to_string(names++); }
};

// Puts `parts` in the place of each `{}`. Unlike a call's arguments, a braced list draws its dice in a fixed order.
std::string fill(std::string_view pattern, std::initializer_list<std::string> parts);

// One that keeps the work within its limit, given the indices in scope.
Dimension random_dimension(Draft& draft);
std::string random_type(Draft& draft, Kind kind, bool may_pack);
// `qualifier` is "const ", "inout " or nothing.
std::string declaration(Draft& draft, const DraftTensor& tensor, const char* qualifier, const std::string& type);
// Declares an input along `indices`, and gives its read.
std::string read_new_input(Draft& draft, Kind kind, const std::vector<Index>& indices, const std::string& type = "");

std::string random_expression(Draft& draft, Kind kind, int depth);
std::string write_operator(Draft& draft);

}  // namespace tilewright::test_support
