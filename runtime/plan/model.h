// A model as data: an operator that is a list of calls to other stored operators, its pieces.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// Of parameters, of temporaries and of calls. A model's signature has at most kMaxSizes sizes, as any other.
inline constexpr int kMaxModelItems = 1 << 16;

constexpr bool is_written(Role role) { return role == Role::InOut || role == Role::Output; }

// A dense, row-major tensor that the runtime keeps, at a multiple of 256 bytes. It holds garbage at first.
struct Temporary {
  std::string name;
  ElementType type = ElementType::F32;
  std::vector<Formula> shape;  // In elements, of the model's sizes.
  // Written by preparations alone. It lasts as long as the weights, where others last from their first use to their
  // last.
  bool prepared = false;
};

// What a call passes for one of its piece's parameters. The element types must be equal.
struct Value {
  enum class Kind {
    Parameter,  // A tensor or a scalar of the model's signature. The piece declares the same shape.
    Temporary,  // The piece may declare any shape with as many elements.
  };

  Kind kind = Kind::Parameter;
  int index = 0;

  bool operator==(const Value&) const = default;
};

struct PieceCall {
  std::string piece;             // The name of a stored operator that has no type parameters.
  std::vector<Value> arguments;  // One for each of the piece's parameters. One that it writes is passed only once.
  std::vector<Formula> sizes;    // One for each of the piece's sizes, of the model's sizes.
  // It runs once, when the weights are bound. It reads only `const` parameters and prepared temporaries, writes only
  // the latter, and uses only sizes that the `const` parameters' shapes show.
  bool prepares = false;
  std::vector<int> lines;  // Of the model's source.
  // Empty, or one for each argument. One that is not negative passes only that element of a parameter's first axis, as
  // `w[3]` would. Different ones of a parameter count as different tensors.
  std::vector<int64_t> slices;

  int64_t slice_of(size_t argument) const { return slices.empty() ? -1 : slices[argument]; }
};

// A piece may declare a parameter `const` whatever it is passed: the runtime lets it prefetch only where all of those
// are the model's `const` parameters or prepared temporaries.
struct Model {
  Signature signature;
  std::vector<Temporary> temporaries;
  std::vector<PieceCall> calls;  // In order, on one stream.
};

// A piece's name is any label, two underscores, and a hash of its structure in 16 lowercase hexadecimal digits.
// Lists of a database's operators leave such names out.
inline constexpr size_t kPieceHashDigits = 16;

constexpr bool is_piece_name(std::string_view name) {
  if (name.size() < kPieceHashDigits + 2) return false;
  const std::string_view end = name.substr(name.size() - kPieceHashDigits - 2);
  return end.starts_with("__") && end.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
}

// As for a plan: these throw runtime::Error, and what `parse_model` returns has passed `validate`.
std::string to_text(const Model& model);
Model parse_model(std::string_view text);
void validate(const Model& model);
// That the formulas read nothing but the signature's sizes.
void validate_extents(const std::vector<Formula>& extents, const Signature& signature);
// Checks a call of a valid model against the signature of its piece.
void validate(const Model& model, const PieceCall& call, const Signature& piece);

}  // namespace tilewright::plan
