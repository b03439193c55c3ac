#include <algorithm>

#include "runtime/error.h"
#include "runtime/plan/model.h"
#include "runtime/plan/validate.h"

namespace tilewright::plan {
namespace {

void expect_of(const Model& model, bool holds, std::string_view otherwise, std::string_view item = "") {
  if (holds) return;
  runtime::fail(runtime::Status::Damaged, "the model ", model.signature.name, " is invalid: ", otherwise, item);
}

}  // namespace

void validate(const Model& model) {
  const Signature& signature = model.signature;
  validate(signature);
  expect_of(model, std::max(model.temporaries.size(), model.calls.size()) <= kMaxModelItems,
            "it has more than 65536 temporaries or calls");
  for (const Temporary& temporary : model.temporaries) {
    expect_of(model, temporary.shape.size() <= kMaxRank, "the rank is too high in ", temporary.name);
    validate_extents(temporary.shape, signature);
  }
  for (const PieceCall& call : model.calls) {
    expect_of(model, is_piece_name(call.piece), "it calls what is no piece: ", call.piece);
    expect_of(model, call.slices.empty() || call.slices.size() == call.arguments.size(),
              "it passes the wrong number of slices to ", call.piece);
    validate_extents(call.sizes, signature);
    for (const auto& [kind, index] : call.arguments) {
      const bool is_parameter = kind == Value::Kind::Parameter;
      expect_of(model, index >= 0 && index < (is_parameter ? signature.parameters.size() : model.temporaries.size()),
                "it passes a tensor that does not exist to ", call.piece);
      if (!call.prepares) continue;
      expect_of(model,
                is_parameter ? signature.parameters[index].role == Role::Const : model.temporaries[index].prepared,
                "more than weights are passed to the preparation ", call.piece);
    }
  }
}

void validate(const Model& model, const PieceCall& call, const Signature& piece) {
  const auto expect = [&](bool holds, std::string_view otherwise) { expect_of(model, holds, otherwise, call.piece); };
  expect(call.arguments.size() == piece.parameters.size() && call.sizes.size() == piece.sizes.size(),
         "it passes the wrong number of arguments or sizes to ");
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const Value value = call.arguments[i];
    const Parameter& declared = piece.parameters[i];
    const bool is_scalar = declared.role == Role::Scalar;
    const bool is_slice = call.slice_of(i) >= 0;
    bool fits = false;
    bool may_write = false;
    if (value.kind == Value::Kind::Parameter) {
      const Parameter& given = model.signature.parameters[value.index];
      fits = given.type == declared.type && given.shape.size() == declared.shape.size() + is_slice &&
             !(is_slice && (is_scalar || (declared.shape.empty() && is_packed(given.type)))) &&
             (given.role == Role::Scalar) == is_scalar;
      may_write = is_written(given.role);
    } else {
      fits = model.temporaries[value.index].type == declared.type && !is_scalar && !is_slice;
      may_write = model.temporaries[value.index].prepared == call.prepares;
    }
    expect(fits, "it passes the wrong type or rank to ");
    if (!is_written(declared.role)) continue;
    expect(may_write, "a tensor that may only be read is written by ");
    for (size_t other = 0; other < call.arguments.size(); ++other) {
      const bool is_apart = is_slice && call.slice_of(other) >= 0 && call.slice_of(other) != call.slice_of(i);
      expect(other == i || call.arguments[other] != value || is_apart, "a tensor that is written is passed twice to ");
    }
  }
}

}  // namespace tilewright::plan
