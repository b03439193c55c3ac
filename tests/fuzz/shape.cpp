#include "tuner/input/shape.h"

#include "compiler/error.h"
#include "compiler/load.h"
#include "tests/fuzz/fuzz.h"

using namespace tilewright;

void fuzz(const std::string& input) try {
  static const ir::Operator op = load_operator("int4_matmul");
  const std::string text = tuner::shape_text(op.sizes, tuner::checked_box(op, tuner::parse_shape(input)));
  if (tuner::shape_text(op.sizes, tuner::bind_sizes(op.sizes, tuner::parse_shape(text))) != text) {
    throw InternalError("a shape does not read back as it was written");
  }
} catch (const UserError&) {
  return;
}
