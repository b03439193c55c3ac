#include "compiler/tensorize/fragments.h"

#include "compiler/lowering/bits.h"
#include "compiler/tensorize/conversion.h"
#include "compiler/tensorize/cursor.h"

namespace tilewright::tensorize {
namespace {

using Halide::cast;

Expr load_shared(Type type, const Expr& byte) { return load(type, kRings, quotient(byte, type.bytes())); }

// A scale or a zero point, as f32.
Expr load_side(const SharedTile& tile, int line, const Expr& row) {
  const Target gpu{80};
  const Expr unit =
      load_shared(stored_type(tile.type, gpu), tile.byte(slot_of(tile), line, quotient(row * bits_of(tile.type), 8)));
  if (!is_packed(tile.type))
    return is_narrow_float(tile.type) ? from_narrow_float(tile.type, unit, gpu) : cast<float>(unit);
  const Expr nibble = cast<int>((cast<uint32_t>(unit) >> cast<uint32_t>(remainder(row, 2) * 4)) & 15);
  if (is_float(tile.type)) return from_narrow_float(tile.type, nibble, gpu);
  return cast<float>(tile.type == ElementType::I4 ? (nibble ^ 8) - 8 : nibble);
}

// The registers that hold a tile's elements.
Type register_type(const RegisterTile& tile) { return tile.type.bits() == 16 ? Halide::UInt(32) : tile.type; }
int register_count(const TileProgram& program, const RegisterTile& tile) {
  return program.elements(tile) * tile.type.bits() / register_type(tile).bits();
}

}  // namespace

Expr lane_number() { return remainder(thread_number(), kWarpSize); }
Expr lane_of(const Expr& vector, int lane) { return hi::Shuffle::make_extract_element(vector, lane); }

Expr slot_of(const SharedTile& tile, bool is_earlier) {
  const RingCursor cursor(tile.ring, tile.stages);
  return is_earlier ? cursor.earlier() : cursor.slot();
}

isa::Shape shape_of(const TileProgram& program, const Mma::Product& product, int columns) {
  const bool is_float = program.sum_type().is_float();
  const auto name = [&](const Mma::Operand& operand) -> std::string {
    if (is_float) return std::string(name_of(program.directives.operand_type));
    return program.shared(operand.tile).type == ElementType::I8 ? "s8" : "u8";
  };
  return {columns, program.fragment_depth(), is_float ? "f32" : "s32",
          name(product.rows) + "." + name(product.columns)};
}

Fragments::Fragments(const TileProgram& program)
    : program_(program),
      rows_from_shared_(program.is_hopper && !program.converts()),
      warp_(variable(kWarpNumber)),
      lane_(lane_number()),
      group_(quotient(lane_, 4)),
      pair_(remainder(lane_, 4)) {
  for_each_operation<Mma>(program.body, [&](const Mma& mma) {
    const Mma::Operand& rows = mma.products[0].rows;
    if (!rows.is_depth_major) rows_per_unit_ = 16 / bits_of(program.shared(rows.tile).type);
  });
}

Expr Fragments::position(const Expr& fragment) const {
  if (!rows_from_shared_) return warp_ * program_.fragments() + fragment;
  return (quotient(warp_, 4) * program_.fragments() + fragment) * 4 + remainder(warp_, 4);
}

// Integers that lie side by side in memory arrive in the same thread, so the rows are dealt out to suit them.
Expr Fragments::row(const Expr& fragment, const Expr& lower) const {
  const Expr at = position(fragment);
  if (rows_per_unit_ == 1) return at * 16 + lower * 8 + group_;
  if (rows_per_unit_ == 2) return at * 16 + group_ * 2 + lower;
  return quotient(at, 2) * 32 + group_ * 4 + remainder(at, 2) * 2 + lower;
}

Stmt Fragments::with_registers(const Stmt& body) const {
  Stmt result = body;
  for (const auto& [name, tile] : program_.registers)
    result = in_registers(name, register_type(tile), register_count(program_, tile), result);
  return result;
}

Expr Fragments::all_of(const std::string& name) const {
  const RegisterTile& tile = program_.registers.at(name);
  return load(register_type(tile), name, run_of(0, register_count(program_, tile)));
}

Stmt Fragments::set_all(const std::string& tile, const Expr& registers) const {
  return store(tile, registers, run_of(0, registers.type().lanes()));
}

std::vector<Expr> Fragments::load_unconverted(Sequence& sequence, const Mma::Operand& operand, int fragment,
                                              int k) const {
  if (!program_.find_shared(operand.tile)) {
    const int first = (fragment * program_.registers.at(operand.tile).columns + k) / 4;
    const auto word = [&](int i) { return load(Halide::UInt(32), operand.tile, first + i); };
    return {word(0), word(1), word(2), word(3)};
  }
  const SharedTile& tile = program_.shared(operand.tile);
  if (rows_are_paired()) return load_transposed_bytes(sequence, tile, fragment, k);
  const Expr slot = slot_of(tile);
  const Expr top = position(fragment) * 16 + remainder(quotient(lane_, 8), 2) * 8;
  const Expr deeper = quotient(lane_, 16) * 8;
  const Expr at = operand.is_depth_major
                      ? tile.byte(slot, top + remainder(lane_, 8), (k * unit_bytes(tile.type) / 2 + deeper) * 2)
                      : tile.byte(slot, k + deeper + remainder(lane_, 8), top * 2);
  const Expr matrices = sequence.let("matrices", isa::load_matrices(shared_address(at), !operand.is_depth_major));
  return {lane_of(matrices, 0), lane_of(matrices, 1), lane_of(matrices, 2), lane_of(matrices, 3)};
}

// A transposed matrix gives a thread both its rows at two values of k, so two matrices make a register for each row.
// Threads 2 and 3 of each four get their later values first, which puts a matrix's lines in different banks.
std::vector<Expr> Fragments::load_transposed_bytes(Sequence& sequence, const SharedTile& tile, int fragment,
                                                   int k) const {
  const Expr receiver = remainder(quotient(lane_, 2), 4);
  const Expr later = remainder(quotient(lane_, 8) + quotient(receiver, 2), 2);
  const Expr line = quotient(lane_, 16) * 16 + receiver * 4 + later * 2 + remainder(lane_, 2);
  const Expr at = tile.byte(slot_of(tile), line, position(fragment) * 16) + k * tile.line_bytes();
  const Expr matrices = sequence.let("matrices", isa::load_matrices(shared_address(at), true));
  std::vector<Expr> registers;
  for (int i = 0; i < 4; ++i) {
    const Expr bytes = Halide::select(pair_ < 2, 0x6420, 0x2064) + i % 2 * 0x1111;
    registers.push_back(sequence.let(
        "operand", isa::permute_bytes(lane_of(matrices, i / 2 * 2), lane_of(matrices, i / 2 * 2 + 1), bytes)));
  }
  return registers;
}

// In the order of the operand registers: upper and lower row at k, then both at k + 8.
std::vector<Fragments::Codes> Fragments::load_codes(Sequence& sequence, const Mma::Operand& operand, int fragment,
                                                    int first, int count, std::vector<Expr>& words) const {
  const SharedTile& tile = program_.shared(operand.tile);
  const Expr slot = slot_of(tile);
  const int bits = bits_of(tile.type);
  std::vector<Codes> codes;
  if (operand.is_depth_major) {
    for (int k = first; k < first + count; k += 8) {
      for (int lower = 0; lower < 2; ++lower) {
        const Expr at = tile.byte(slot, row(fragment, lower), k * bits / 8 + pair_ * (bits / 4));
        const Expr unit = cast<uint32_t>(load_shared(Halide::UInt(2 * bits), at));
        codes.push_back({sequence.let("codes", bits == 4 ? unit * 0x1001 : isa::permute_bytes(unit, 0, 0x4140)), 0});
      }
    }
    return codes;
  }
  // Nibbles come for two fragments at once.
  const bool has_both = bits == 4 && program_.fragments() % 2 == 0;
  if (!has_both || fragment % 2 == 0) {
    words.clear();
    const Expr column = quotient(position(fragment), 8 / bits) * 16;
    for (int k = first; k < first + count; k += 32) {
      const Expr matrices = sequence.let(
          "matrices", isa::load_matrices(shared_address(tile.byte(slot, lane_, column) + k * tile.line_bytes()), true));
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

std::vector<std::vector<Expr>> Fragments::load_rows(Sequence& sequence, const Mma::Operand& operand, int first,
                                                    int count) const {
  const SharedTile* tile = program_.find_shared(operand.tile);
  if (tile && !is_half(tile->type) && !is_integer(program_.directives.operand_type))
    return load_converted(sequence, operand, first, count);
  std::vector<std::vector<Expr>> registers(program_.fragments());
  for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
    for (int k = first; k < first + count; k += program_.fragment_depth())
      std::ranges::copy(load_unconverted(sequence, operand, fragment, k), std::back_inserter(registers[fragment]));
  }
  return registers;
}

// All loads come before any conversion, so that their latencies overlap.
std::vector<std::vector<Expr>> Fragments::load_converted(Sequence& sequence, const Mma::Operand& operand, int first,
                                                         int count) const {
  const std::vector<Expr> calls = tile_calls({operand.value});
  std::map<std::tuple<std::string, int, int, int>, Expr> sides;
  const auto sides_at = [&](int fragment, int i) {
    std::map<std::string, Expr> values;
    for (const Expr& call : calls) {
      const SharedTile& side = program_.shared(*tile_called(call));
      if (side.is_operand) continue;
      const Expr at = hi::substitute(kDepth, first + i / 2 * 8, call.as<hi::Call>()->args[0]);
      const int line = static_cast<int>(*hi::as_const_int(hi::simplify(at)));
      Expr& value = sides[{side.name, line, fragment, i % 2}];
      if (!value.defined()) value = sequence.let("side", load_side(side, line, row(fragment, i % 2)));
      values[side.name] = value;
    }
    return values;
  };
  std::vector<std::vector<Codes>> codes;
  std::vector<Expr> words;
  for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
    codes.push_back(load_codes(sequence, operand, fragment, first, count, words));
    for (int i = 0; i < count / 4; ++i) sides_at(fragment, i);
  }
  std::vector<std::vector<Expr>> registers(program_.fragments());
  for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
    for (int i = 0; i < count / 4; ++i) {
      const auto& [word, shift] = codes[fragment][i];
      registers[fragment].push_back(
          sequence.let("operand", convert_pair(program_, operand, word, shift, sides_at(fragment, i))));
    }
  }
  return registers;
}

}  // namespace tilewright::tensorize
