#include "compiler/tensorize/conversion.h"

#include <fmt/format.h>

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;
using hi::Call;

// The packed arithmetic may round this often; the reference's bound allows as much.
constexpr int kMaxRoundings = 2;
constexpr int kTooMany = kMaxRoundings + 1;
// Both 16-bit types hold every integer up to here.
constexpr double kLargestExact = 256;

Expr in_both_halves(uint32_t bits) { return Expr(bits * 0x10001); }
Expr shifted_down(const Expr& word, int bits) { return bits == 0 ? word : bits > 0 ? word >> bits : word << -bits; }
Expr by_thread(const std::array<int, 4>& values) { return looked_up(values, remainder(lane_number(), 4)); }

const Call* as_sum(const Expr& e) { return Call::as_intrinsic(e, {Call::strict_add, Call::strict_sub}); }
Expr strict(Call::IntrinsicOp op, const Expr& a, const Expr& b) {
  return Call::make(Halide::Float(32), op, {a, b}, Call::PureIntrinsic);
}

class Converter {
 public:
  Converter(const TileProgram& program, const SharedTile& tile, const CodePair& pair)
      : program_(program),
        tile_(tile),
        packing_(tile.packing),
        pair_(pair),
        is_f16_(program.directives.operand_type == ElementType::F16) {}

  Expr convert(const Expr& operand) const {
    const bool is_fp8 = packing_.coding == Packing::E4M3 || packing_.coding == Packing::E5M2;
    const bool needs_floats = packing_.coding == Packing::Table || (is_fp8 && !is_f16_);
    if (!needs_floats && roundings(operand) <= kMaxRoundings) return packed(operand);
    const Expr halves = packing_.coding == Packing::Table ? Expr() : decoded();
    const auto value = [&](int which) {
      const Expr code = !halves.defined() ? from_table(pair_.codes[which])
                                          : cast<float>(Halide::reinterpret(is_fp8 ? Halide::Float(16) : half_type(),
                                                                            cast<uint16_t>(halves >> 16 * which)));
      return with_tile_calls(operand,
                             [&](const Expr& call) { return is_codes(call) ? code : pair_.side(call, which); });
    };
    return pack(value(0), value(1));
  }

  Expr scaled_e2m1(const ExponentCode& scale, bool is_small) const {
    constexpr int kMantissaBits = 7;
    constexpr uint32_t kBiasDifference = 126;
    // Two scales are widened at a time, and the multiplication picks its half.
    const Expr codes = isa::permute_bytes(scale.word, Expr(0U), scale.byte < 2 ? 0x4140 : 0x4342);
    const Expr both = (codes + in_both_halves(is_small ? kBiasDifference : 0)) << kMantissaBits;
    const Expr own = cast<uint16_t>(shifted_down(both, scale.byte % 2 * 16));
    return fma(is_small ? placed_e2m1() : from_e2m1(),
               Halide::reinterpret(Halide::UInt(32), hi::Broadcast::make(own, 2)), signs());
  }

 private:
  Type half_type() const { return is_f16_ ? Halide::Float(16) : Halide::BFloat(16); }
  bool is_codes(const Expr& e) const { return tile_called(e) == tile_.name; }
  bool has_codes(const Expr& e) const {
    return std::ranges::any_of(tile_calls({e}), [&](const Expr& call) { return is_codes(call); });
  }
  Expr side(const Expr& e, int which) const {
    return with_tile_calls(e, [&](const Expr& call) { return pair_.side(call, which); });
  }

  // How large a side can be, if it is an integer. Otherwise infinity.
  double largest_integer(const Expr& e) const {
    if (const auto value = hi::as_const_float(e)) return *value == std::floor(*value) ? std::abs(*value) : INFINITY;
    if (const Call* sum = as_sum(e)) return largest_integer(sum->args[0]) + largest_integer(sum->args[1]);
    const SharedTile* tile = program_.find_shared(tile_called(e).value_or(""));
    if (tile && tile->packing.is_integer()) return 1 << tile->packing.bits;
    const auto* entry = tile ? tile->table.as<hi::Cast>() : nullptr;
    if (!entry || entry->value.type().is_float()) return INFINITY;
    const hi::ConstantInterval range = hi::constant_integer_bounds(entry->value);
    return range.is_bounded() ? std::max(-static_cast<double>(range.min), static_cast<double>(range.max)) : INFINITY;
  }

  // What `e` adds to integer codes, if it can join the power of two that the conversion subtracts anyway.
  Expr offset_in(const Expr& e) const {
    if (!packing_.is_integer()) return {};
    if (is_codes(e)) return 0.0F;
    const Call* sum = as_sum(e);
    if (!sum || (!is_f16_ && packing_.bits == 8)) return {};
    const bool subtracts = sum->is_intrinsic(Call::strict_sub);
    const int coded = subtracts || has_codes(sum->args[0]) ? 0 : 1;
    const Expr inner = offset_in(sum->args[coded]);
    if (!inner.defined() || has_codes(sum->args[1 - coded])) return {};
    const Expr offset = strict(subtracts ? Call::strict_sub : Call::strict_add, inner, sum->args[1 - coded]);
    return largest_integer(offset) <= (is_f16_ ? 512 : 64) ? offset : Expr();
  }

  bool is_exact_side(const Expr& e) const {
    if (const auto value = hi::as_const_float(e)) {
      return static_cast<double>(Halide::bfloat16_t(*value)) == *value &&
             (*value == 0 || (std::abs(*value) > 0x1p-14 && std::abs(*value) < 0x1p15));
    }
    if (largest_integer(e) <= kLargestExact) return true;
    const SharedTile* tile = program_.find_shared(tile_called(e).value_or(""));
    return tile && tile->packing.coding != Packing::Table &&
           (tile->packing.coding != Packing::Whole || tile->type == program_.directives.operand_type);
  }

  int roundings(const Expr& e) const {
    if (is_codes(e) || offset_in(e).defined() || (!has_codes(e) && is_exact_side(e))) return 0;
    const Call* op = Call::as_intrinsic(e, {Call::strict_add, Call::strict_sub, Call::strict_mul});
    if (!op || !has_codes(e)) return kTooMany;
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
  static Expr fma(ElementType type, const Expr& a, const Expr& b, const Expr& c) {
    return ptx(Instruction::Pure, Halide::UInt(32), fmt::format("fma.rn.{}x2 $0, $1, $2, $3;", name_of(type)),
               {a, b, c});
  }
  Expr fma(const Expr& a, const Expr& b, const Expr& c) const { return fma(program_.directives.operand_type, a, b, c); }
  static Expr signs() { return in_both_halves(0x8000); }

  // (word & mask) ^ flip, in one instruction.
  static Expr masked(const Expr& word, const Expr& mask, const Expr& flip) {
    return ptx(Instruction::Pure, Halide::UInt(32), "lop3.b32 $0, $1, $2, $3, 0x6a;", {word, mask, flip});
  }

  int bit_in_byte(int which) const { return pair_.codes[which].bit[0] % 8; }

  // Whether the second code lies so far above the first in the same word, at a place that all threads have.
  bool lie_apart(int bits) const {
    const auto& [first, second] = pair_.codes;
    return hi::equal(first.word, second.word) && std::ranges::count(first.bit, first.bit[0]) == 4 &&
           std::ranges::count(second.bit, first.bit[0] + bits) == 4;
  }

  // The codes' bytes, each shifted until its code starts at its bit of `to`. `select` takes their numbers.
  Expr permuted(const std::array<int, 2>& to, const std::function<int(int, int)>& select) const {
    const auto& [first, second] = pair_.codes;
    std::array<int, 4> selectors{};
    for (size_t thread = 0; thread < selectors.size(); ++thread)
      selectors[thread] = select(first.bit[thread] / 8, 4 + second.bit[thread] / 8);
    return isa::permute_bytes(shifted_down(first.word, bit_in_byte(0) - to[0]),
                              shifted_down(second.word, bit_in_byte(1) - to[1]), by_thread(selectors));
  }

  // A code in the low byte of each half, among arbitrary bits.
  Expr in_halves(const std::array<int, 2>& to) const {
    if (lie_apart(16)) return shifted_down(pair_.codes[0].word, pair_.codes[0].bit[0] - to[0]);
    return permuted(to, [](int low, int high) { return low * 0x11 + high * 0x1100; });
  }

  // Plus an integer.
  Expr integers(const Expr& offset) const {
    const int bits = packing_.bits;
    const uint32_t sign = packing_.coding == Packing::Signed ? 1U << (bits - 1) : 0;
    if (!is_f16_ && bits == 8) {
      // A bf16 holds seven bits; the eighth doubles the power of two that is subtracted.
      const Expr word = in_halves({0, 0});
      const Expr low = masked(word, in_both_halves(0x7F), in_both_halves(0x4300));
      const Expr value =
          fma(low, twice(1.0F), masked(word, in_both_halves(0x80), in_both_halves(sign ? 0xC300 : 0xC380)));
      return sign ? value : fma(value, twice(1.0F), twice(128.0F));
    }
    // A code that fits the mantissa where it lies in its byte needs no shift.
    const int mantissa = is_f16_ ? 10 : 7;
    std::array<int, 2> raised{};
    std::array<Expr, 2> factors;
    std::array<Expr, 2> biases;
    uint32_t mask = 0;
    uint32_t flip = 0;
    for (int which = 0; which < 2; ++which) {
      const int to = raised[which] = bit_in_byte(which) + bits <= mantissa ? bit_in_byte(which) : 0;
      mask |= ((1U << bits) - 1) << (to + 16 * which);
      flip |= ((is_f16_ ? 0x6400 : 0x4300) | sign << to) << 16 * which;
      factors[which] = std::ldexp(1.0F, -to);
      biases[which] = strict(Call::strict_sub, side(offset, which), static_cast<float>((1U << (mantissa - to)) + sign));
    }
    // An instruction takes one constant, and the assembler would set a register to the other each time. So the bias
    // gets a zero that it cannot see through.
    const bool has_two_constants = raised[0] != raised[1] && tile_calls({offset}).empty();
    const Expr zero = has_two_constants ? cast<uint32_t>(variable(kWarpNumber)) >> 16 : Expr(0U);
    return fma(masked(in_halves(raised), Expr(mask), Expr(flip)), pack(factors[0], factors[1]),
               pack(biases[0], biases[1]) + zero);
  }

  // With its sign spread over the byte above, one shift puts all of a code in place. Its exponent keeps its own bias.
  Expr placed_e2m1() const {
    const Expr spread = permuted({4, 4}, [](int low, int high) { return low * 0x11 + high * 0x1100 + 0x8080; });
    const int shift = is_f16_ ? 5 : 2;
    return (spread << shift) & in_both_halves(0x8000 | 0x70 << shift);
  }

  Expr from_e2m1() const { return fma(placed_e2m1(), twice(is_f16_ ? 0x1p14F : 0x1p126F), signs()); }

  // As f16.
  Expr from_e4m3() const {
    if (program_.is_hopper) {
      const Expr bytes = lie_apart(8) ? shifted_down(pair_.codes[0].word, pair_.codes[0].bit[0])
                                      : permuted({0, 0}, [](int low, int high) { return low + high * 0x10; });
      return ptx(Instruction::Pure, Halide::UInt(32), "cvt.rn.f16x2.e4m3x2 $0, $1;", {cast<uint16_t>(bytes)});
    }
    constexpr uint32_t kBiasFactor = 0x5C00;  // 256
    const Expr word = in_halves({0, 0});
    const Expr magnitude = (word << 7) & in_both_halves(0x3F80);
    // The largest magnitude, which is NaN, carries into the top of the exponent.
    const Expr with_nan = masked(magnitude + in_both_halves(0x80), in_both_halves(0x4000), magnitude);
    return fma(ElementType::F16, masked(word << 8, signs(), with_nan), in_both_halves(kBiasFactor), signs());
  }

  Expr from_table(const Code& code) const {
    return ptx(Instruction::Value, Halide::Float(32), "shfl.sync.idx.b32 $0, $1, $2, 31, -1;",
               {pair_.table, code.word >> cast<uint32_t>(by_thread(code.bit))});
  }

  // In the operands' type, but 8-bit floats as f16.
  Expr decoded() const {
    if (packing_.is_integer()) return integers(0.0F);
    if (packing_.coding == Packing::E5M2) return (in_halves({0, 0}) << 8) & in_both_halves(0xFF00);
    return packing_.coding == Packing::E4M3 ? from_e4m3() : from_e2m1();
  }

  Expr packed(const Expr& e) const {
    if (!has_codes(e)) return pack(side(e, 0), side(e, 1));
    if (is_codes(e)) return decoded();
    if (const Expr offset = offset_in(e); offset.defined()) return integers(offset);
    const Call* op = e.as<Call>();
    const Expr other = packed(op->args[1]);
    if (op->is_intrinsic(Call::strict_mul)) return fma(packed(op->args[0]), other, signs());
    const Expr addend = op->is_intrinsic(Call::strict_sub) ? other ^ signs() : other;
    const Call* product = Call::as_intrinsic(op->args[0], {Call::strict_mul});
    return product ? fma(packed(product->args[0]), packed(product->args[1]), addend)
                   : fma(packed(op->args[0]), twice(1.0F), addend);
  }

  const TileProgram& program_;
  const SharedTile& tile_;
  const Packing& packing_;
  const CodePair& pair_;
  bool is_f16_;
};

class TileCallReplacer : public hi::IRMutator {
 public:
  explicit TileCallReplacer(const std::function<Expr(const Expr&)>& replace) : replace_(replace) {}

 private:
  using IRMutator::visit;
  Expr visit(const Call* op) override { return tile_called(op) ? replace_(op) : IRMutator::visit(op); }

  const std::function<Expr(const Expr&)>& replace_;
};

}  // namespace

Expr convert_pair(const TileProgram& program, const Mma::Operand& operand, const CodePair& pair) {
  return Converter(program, program.shared(operand.tile), pair).convert(operand.value);
}

Expr exponent_scale_of(const TileProgram& program, const Mma::Operand& operand) {
  const Call* product = Call::as_intrinsic(operand.value, {Call::strict_mul});
  if (!product || program.directives.operand_type != ElementType::BF16) return {};
  const auto has_coding = [&](int which, Packing::Coding coding) {
    const SharedTile* tile = program.find_shared(tile_called(product->args[which]).value_or(""));
    return tile && tile->packing.coding == coding && tile->is_operand == (coding == Packing::E2M1);
  };
  for (int codes = 0; codes < 2; ++codes) {
    if (has_coding(codes, Packing::E2M1) && has_coding(1 - codes, Packing::Exponent)) return product->args[1 - codes];
  }
  return {};
}

Expr are_small_exponents(const Expr& word) { return (word & Expr(0x80808080U)) == 0; }

Expr convert_fp4_pair(const TileProgram& program, const Mma::Operand& operand, const CodePair& pair,
                      const ExponentCode& scale, bool is_small) {
  return Converter(program, program.shared(operand.tile), pair).scaled_e2m1(scale, is_small);
}

// The first values that lie on one line take arithmetic, and each later run one comparison more.
Expr looked_up(std::span<const int> values, const Expr& index) {
  const int step = values.size() > 1 ? values[1] - values[0] : 0;
  int run = 1;
  while (run < std::ssize(values) && values[run] == values[0] + run * step) ++run;
  const Expr own = step == 0 ? Expr(values[0]) : index * step + values[0];
  return run == std::ssize(values) ? own
                                   : Halide::select(index < run, own, looked_up(values.subspan(run), index - run));
}

Expr with_tile_calls(const Expr& expr, const std::function<Expr(const Expr&)>& replace) {
  return TileCallReplacer(replace).mutate(expr);
}

}  // namespace tilewright::tensorize
