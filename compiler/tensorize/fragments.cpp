#include "compiler/tensorize/fragments.h"

#include <fmt/format.h>

#include "compiler/tensorize/conversion.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;

Expr load_shared(Type type, const Expr& byte) { return load(type, "ring", quotient(byte, type.bytes())); }

// A scale or a zero point, as f32.
Expr load_side(const Tile& tile, const Expr& slot, int line, const Expr& row) {
  const Target gpu{80};
  const Expr unit =
      load_shared(stored_type(tile.type, gpu), tile.byte(slot, line, quotient(row * bits_of(tile.type), 8)));
  if (!is_packed(tile.type)) return cast<float>(unit);
  const Expr nibble = cast<int>((cast<uint32_t>(unit) >> cast<uint32_t>(remainder(row, 2) * 4)) & 15);
  return cast<float>(tile.type == ElementType::I4 ? (nibble ^ 8) - 8 : nibble);
}

}  // namespace

Expr lane_number() { return remainder(thread_number(), kWarpSize); }

Expr is_elected() {
  return ptx(Instruction::Value, Halide::Int(32), "{ .reg .pred one; elect.sync _|one, -1; selp.b32 $0, 1, 0, one; }",
             {}) != 0;
}

Expr load_matrices(const Expr& address, int count, bool transposed) {
  return ptx(Instruction::Value, Halide::UInt(32, count),
             fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [${}];", count, transposed ? ".trans" : "",
                         operand_list(0, count), count),
             {address});
}

Expr lane_of(const Expr& vector, int lane) { return hi::Shuffle::make_extract_element(vector, lane); }

Fragments::Fragments(const ProductNest& nest, bool rows_from_shared)
    : nest_(nest),
      rows_from_shared_(rows_from_shared),
      warp_(variable(kWarpNumber)),
      lane_(lane_number()),
      group_(quotient(lane_, 4)),
      pair_(remainder(lane_, 4)) {
  const Tile& tile = nest.operand_of(nest.products[0].rows);
  if (!tile.is_depth_major()) rows_per_unit_ = 16 / bits_of(tile.type);
}

Expr Fragments::position(const Expr& fragment) const {
  if (!rows_from_shared_) return warp_ * nest_.fragments() + fragment;
  return (quotient(warp_, 4) * nest_.fragments() + fragment) * 4 + remainder(warp_, 4);
}

// Integers that lie side by side in memory arrive in the same thread, so the rows are dealt out to suit them.
Expr Fragments::row(const Expr& fragment, const Expr& lower) const {
  const Expr at = position(fragment);
  if (rows_per_unit_ == 1) return at * 16 + lower * 8 + group_;
  if (rows_per_unit_ == 2) return at * 16 + group_ * 2 + lower;
  return quotient(at, 2) * 32 + group_ * 4 + remainder(at, 2) * 2 + lower;
}

Stmt Fragments::with_results(const Stmt& body) const {
  Stmt result = body;
  for (size_t i = 0; i < nest_.products.size(); ++i)
    result = in_registers(results(i), nest_.sum_type(), nest_.fragments() * nest_.columns / 2, result);
  return result;
}

Stmt Fragments::clear_results() const {
  const int count = nest_.fragments() * nest_.columns / 2;
  Sequence sequence;
  for (size_t i = 0; i < nest_.products.size(); ++i)
    sequence << store(results(i), hi::make_zero(nest_.sum_type(count)), run_of(0, count));
  return sequence.done();
}

// Lanes 8i to 8i + 7 give the lines of register i.
std::vector<Expr> Fragments::load_unconverted(Sequence& sequence, const Tile& tile, const Expr& slot, int fragment,
                                              int k) const {
  if (rows_are_paired()) return load_turned_bytes(sequence, tile, slot, fragment, k);
  const Expr top = position(fragment) * 16 + remainder(quotient(lane_, 8), 2) * 8;
  const Expr deeper = quotient(lane_, 16) * 8;
  const Expr at = tile.is_depth_major()
                      ? tile.byte(slot, top + remainder(lane_, 8), (k * unit_bytes(tile.type) / 2 + deeper) * 2)
                      : tile.byte(slot, k + deeper + remainder(lane_, 8), top * 2);
  const Expr matrices = sequence.let("matrices", load_matrices(shared_address(at), 4, !tile.is_depth_major()));
  return {lane_of(matrices, 0), lane_of(matrices, 1), lane_of(matrices, 2), lane_of(matrices, 3)};
}

// A transposed matrix gives a thread both its rows at two values of k, so two matrices make a register for each row.
// Threads 2 and 3 of each four get their later values first, which puts a matrix's lines in different banks.
std::vector<Expr> Fragments::load_turned_bytes(Sequence& sequence, const Tile& tile, const Expr& slot, int fragment,
                                               int k) const {
  const Expr receiver = remainder(quotient(lane_, 2), 4);
  const Expr later = remainder(quotient(lane_, 8) + quotient(receiver, 2), 2);
  const Expr line = quotient(lane_, 16) * 16 + receiver * 4 + later * 2 + remainder(lane_, 2);
  const Expr at = tile.byte(slot, line, position(fragment) * 16) + k * tile.line_bytes();
  const Expr matrices = sequence.let("matrices", load_matrices(shared_address(at), 4, true));
  std::vector<Expr> registers;
  for (int i = 0; i < 4; ++i) {
    const Expr bytes = Halide::select(pair_ < 2, 0x6420, 0x2064) + i % 2 * 0x1111;
    registers.push_back(
        sequence.let("operand", ptx(Instruction::Pure, Halide::UInt(32), "prmt.b32 $0, $1, $2, $3;",
                                    {lane_of(matrices, i / 2 * 2), lane_of(matrices, i / 2 * 2 + 1), bytes})));
  }
  return registers;
}

// In the order of the operand registers: upper and lower row at k, then both at k + 8.
std::vector<Fragments::Codes> Fragments::load_codes(Sequence& sequence, const Tile& tile, const Expr& slot,
                                                    int fragment, int first, int count,
                                                    std::vector<Expr>& words) const {
  const int bits = bits_of(tile.type);
  std::vector<Codes> codes;
  if (tile.is_depth_major()) {
    for (int k = first; k < first + count; k += 8) {
      for (int lower = 0; lower < 2; ++lower) {
        const Expr at = tile.byte(slot, row(fragment, lower), k * bits / 8 + pair_ * (bits / 4));
        const Expr unit = cast<uint32_t>(load_shared(Halide::UInt(2 * bits), at));
        codes.push_back({sequence.let("codes", bits == 4 ? unit * 0x1001
                                                         : ptx(Instruction::Pure, unit.type(),
                                                               "prmt.b32 $0, $1, 0, 0x4140;", {unit})),
                         0});
      }
    }
    return codes;
  }
  // Nibbles come for two fragments at once.
  const bool has_both = bits == 4 && nest_.fragments() % 2 == 0;
  if (!has_both || fragment % 2 == 0) {
    words.clear();
    const Expr column = quotient(position(fragment), 8 / bits) * 16;
    for (int k = first; k < first + count; k += 32) {
      const Expr matrices = sequence.let(
          "matrices", load_matrices(shared_address(tile.byte(slot, lane_, column) + k * tile.line_bytes()), 4, true));
      for (int i = 0; i < 4; ++i) words.push_back(lane_of(matrices, i));
    }
  }
  for (const Expr& word : words) {
    const Expr own = bits == 4 && !has_both
                         ? sequence.let("codes", word >> cast<uint32_t>(remainder(position(fragment), 2) * 8))
                         : word;
    for (int lower = 0; lower < 2; ++lower) codes.push_back({own, (has_both ? fragment % 2 * 8 : 0) + lower * bits});
  }
  return codes;
}

std::vector<std::vector<Expr>> Fragments::load_rows(Sequence& sequence, const Expr& operand, const Expr& slot,
                                                    int first, int count) const {
  const Tile& tile = nest_.operand_of(operand);
  std::vector<std::vector<Expr>> registers(nest_.fragments());
  if (is_half(tile.type) || is_integer(nest_.directives.operand_type)) {
    for (int fragment = 0; fragment < nest_.fragments(); ++fragment) {
      for (int k = first; k < first + count; k += nest_.fragment_depth())
        std::ranges::copy(load_unconverted(sequence, tile, slot, fragment, k), std::back_inserter(registers[fragment]));
    }
    return registers;
  }

  // All loads come before any conversion, so that their latencies overlap.
  std::vector<std::vector<Codes>> codes;
  std::vector<Expr> words;
  std::map<std::tuple<std::string, int, int, int>, Expr> sides;
  const auto sides_at = [&](int fragment, int i) {
    std::map<std::string, Expr> values;
    for (const Tile& side : nest_.tiles) {
      if (side.is_operand()) continue;
      const int line = side.depth_axis < 0 ? 0 : (first + i / 2 * 8) / side.group;
      Expr& value = sides[{side.name, line, fragment, i % 2}];
      if (!value.defined()) value = sequence.let("side", load_side(side, slot, line, row(fragment, i % 2)));
      values[side.name] = value;
    }
    return values;
  };
  for (int fragment = 0; fragment < nest_.fragments(); ++fragment) {
    codes.push_back(load_codes(sequence, tile, slot, fragment, first, count, words));
    for (int i = 0; i < count / 4; ++i) sides_at(fragment, i);
  }
  for (int fragment = 0; fragment < nest_.fragments(); ++fragment) {
    for (int i = 0; i < count / 4; ++i) {
      const Expr pair =
          convert_pair(nest_, operand, codes[fragment][i].word, codes[fragment][i].shift, sides_at(fragment, i));
      registers[fragment].push_back(sequence.let("operand", pair));
    }
  }
  return registers;
}

}  // namespace tilewright::tensorize
