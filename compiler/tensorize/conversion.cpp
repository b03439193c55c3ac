#include "compiler/tensorize/conversion.h"

#include <fmt/format.h>

#include "compiler/error.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;
using hi::Call;

// The packed arithmetic may round this often; the reference's bound allows as much.
constexpr int kMaxRoundings = 2;

class Converter {
 public:
  Converter(const TileProgram& program, const SharedTile& codes, const Expr& word, int shift,
            const std::map<std::string, Expr>& sides)
      : program_(program),
        codes_(codes),
        word_(word),
        shift_(shift),
        sides_(sides),
        is_f16_(program.directives.operand_type == ElementType::F16) {}

  Expr convert(const Expr& operand) const {
    if (roundings(operand) <= kMaxRoundings) return packed(operand);
    const Expr pair = integers(0.0F);
    const auto half = [&](int bits) {
      return cast<float>(Halide::reinterpret(half_type(), cast<uint16_t>(pair >> bits)));
    };
    return pack(in_floats(operand, half(0)), in_floats(operand, half(16)));
  }

 private:
  Type half_type() const { return is_f16_ ? Halide::Float(16) : Halide::BFloat(16); }
  bool is_codes(const Expr& e) const { return tile_called(e) == codes_.name; }
  const SharedTile* side_of(const Expr& e) const {
    return sides_.contains(tile_called(e).value_or("")) ? &program_.shared(*tile_called(e)) : nullptr;
  }
  Expr side_value(const Expr& e) const { return side_of(e) ? sides_.at(side_of(e)->name) : e; }

  // An integer that can join the power of two, which the conversion subtracts anyway.
  bool is_zero_point(const Expr& e) const {
    const int limit = is_f16_ ? 8 : 4;
    if (bits_of(codes_.type) > limit) return false;
    if (const SharedTile* side = side_of(e)) return is_integer(side->type) && bits_of(side->type) <= limit;
    const auto value = hi::as_const_float(e);
    return value && *value == std::floor(*value) && std::abs(*value) <= 1 << limit;
  }

  bool subtracts_zero_point(const Call* op) const {
    return op->is_intrinsic(Call::strict_sub) && is_codes(op->args[0]) && is_zero_point(op->args[1]);
  }

  int roundings(const Expr& e) const {
    constexpr int kTooMany = kMaxRoundings + 1;
    if (const auto value = hi::as_const_float(e))
      return static_cast<double>(Halide::bfloat16_t(*value)) == *value &&
                     (*value == 0 || (std::abs(*value) > 0x1p-14 && std::abs(*value) < 0x1p15))
                 ? 0
                 : kTooMany;
    if (const SharedTile* side = side_of(e))
      return side->type == program_.directives.operand_type || bits_of(side->type) <= 8 ? 0 : kTooMany;
    const Call* op = e.as<Call>();
    if (!op) return kTooMany;
    if (is_codes(e) || subtracts_zero_point(op)) return 0;
    // A sum of a rounded term could cancel, unless one instruction makes both.
    const int first = roundings(op->args[0]);
    const int second = roundings(op->args[1]);
    const bool is_fused = Call::as_intrinsic(op->args[0], {Call::strict_mul}) && first == 1 && second == 0;
    return op->is_intrinsic(Call::strict_mul) || first + second == 0 || is_fused ? first + second + 1 : kTooMany;
  }

  Expr pack(const Expr& low, const Expr& high) const {
    return Halide::reinterpret(Halide::UInt(32),
                               cast(half_type().with_lanes(2), hi::Shuffle::make_concat({low, high})));
  }
  Expr twice(const Expr& value) const { return pack(value, value); }

  // sm_80 has no other packed bf16 arithmetic.
  Expr fma(const Expr& a, const Expr& b, const Expr& c) const {
    return ptx(Instruction::Pure, Halide::UInt(32),
               fmt::format("fma.rn.{}x2 $0, $1, $2, $3;", name_of(program_.directives.operand_type)), {a, b, c});
  }

  // (word & mask) ^ flip in each half, in one instruction.
  static Expr masked(const Expr& word, uint32_t mask, uint32_t flip) {
    return ptx(Instruction::Pure, Halide::UInt(32), "lop3.b32 $0, $1, $2, $3, 0x6a;",
               {word, Expr(mask * 0x10001), Expr(flip * 0x10001)});
  }

  Expr integers(const Expr& zero_point) const {
    const int bits = bits_of(codes_.type);
    const bool is_signed = codes_.type == ElementType::I8 || codes_.type == ElementType::I4;
    const uint32_t sign = is_signed ? 1U << (bits - 1) : 0;
    // An f16 has room for a nibble four bits up, which saves a shift.
    const int raised = is_f16_ && bits == 4 ? shift_ % 8 : 0;
    const Expr word = shift_ == raised ? word_ : word_ >> (shift_ - raised);
    if (!is_f16_ && bits == 8) {
      // A bf16 holds seven bits; the eighth doubles the power of two that is subtracted.
      const Expr low = masked(word, 0x7F, 0x4300);
      if (is_signed) return fma(low, twice(1.0F), masked(word, 0x80, 0xC300));
      return fma(fma(low, twice(1.0F), masked(word, 0x80, 0xC380)), twice(1.0F), twice(128.0F));
    }
    const float power = is_f16_ ? 1024 >> raised : 128;
    const Expr biased = masked(word, ((1U << bits) - 1) << raised, (is_f16_ ? 0x6400 : 0x4300) | sign << raised);
    const Expr bias =
        Call::make(Halide::Float(32), Call::strict_sub, {-(power + sign), zero_point}, Call::PureIntrinsic);
    return fma(biased, twice(1.0F / (1 << raised)), twice(bias));
  }

  Expr packed(const Expr& e) const {
    if (is_codes(e)) return integers(0.0F);
    if (side_of(e) || hi::is_const(e)) return twice(side_value(e));
    const Call* op = e.as<Call>();
    if (subtracts_zero_point(op)) return integers(side_value(op->args[1]));
    const Expr other = packed(op->args[1]);
    const Expr negative_zero = Expr(0x80008000U);
    if (op->is_intrinsic(Call::strict_mul)) return fma(packed(op->args[0]), other, negative_zero);
    const Expr addend = op->is_intrinsic(Call::strict_sub) ? other ^ negative_zero : other;
    const Call* product = Call::as_intrinsic(op->args[0], {Call::strict_mul});
    return product ? fma(packed(product->args[0]), packed(product->args[1]), addend)
                   : fma(packed(op->args[0]), twice(1.0F), addend);
  }

  Expr in_floats(const Expr& e, const Expr& code) const {
    const Call* op = e.as<Call>();
    if (!op || !op->is_intrinsic()) return is_codes(e) ? code : side_value(e);
    return Call::make(op->type, op->name, {in_floats(op->args[0], code), in_floats(op->args[1], code)}, op->call_type);
  }

  const TileProgram& program_;
  const SharedTile& codes_;
  Expr word_;
  int shift_;
  const std::map<std::string, Expr>& sides_;
  bool is_f16_;
};

}  // namespace

Expr convert_pair(const TileProgram& program, const Mma::Operand& operand, const Expr& word, int shift,
                  const std::map<std::string, Expr>& sides) {
  return Converter(program, program.shared(operand.tile), word, shift, sides).convert(operand.value);
}

}  // namespace tilewright::tensorize
