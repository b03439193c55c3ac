#include "compiler/tensorize/widened_fp8.h"

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {
namespace {

Expr twice(uint32_t half) { return Expr(half * 0x10001); }

// From codes in the upper byte of each half. An `f8e5m2` is that of an f16 already.
Expr as_halves(ElementType type, const Expr& word) {
  if (type == ElementType::F8E5M2) return word & twice(0xFF00);
  constexpr uint32_t k256 = 0x5C00;
  const Expr size = (word & twice(0x7F00)) >> 1;
  // Only the code of NaN carries into the top bit of the exponent.
  const Expr small = (word & twice(0x8000)) | size | ((size + twice(0x80)) & twice(0x4000));
  return ptx(Instruction::Pure, Halide::UInt(32), "mul.f16x2 $0, $1, $2;", {small, twice(k256)});
}

}  // namespace

std::array<Expr, 2> widened_fp8(Sequence& sequence, ElementType type, const Expr& registers) {
  const Expr all = sequence.let("bytes", registers);
  std::array<std::vector<Expr>, 2> halves;
  for (int i = 0; i < all.type().lanes(); ++i) {
    halves[0].push_back(as_halves(type, lane_of(all, i) << 8));
    halves[1].push_back(as_halves(type, lane_of(all, i)));
  }
  return {sequence.let("even", hi::Shuffle::make_concat(halves[0])),
          sequence.let("odd", hi::Shuffle::make_concat(halves[1]))};
}

}  // namespace tilewright::tensorize
