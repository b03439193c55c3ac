#include "compiler/tensorize/fragments.h"

#include "compiler/tensorize/conversion.h"
#include "compiler/tensorize/cursor.h"
#include "compiler/tensorize/unpacking.h"
#include "compiler/tensorize/wide_products.h"

namespace tilewright::tensorize {
namespace {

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
    if (program.directives.is_tf32) return "tf32";
    if (is_narrow_float(program.directives.operand_type))
      return program.shared(operand.tile).type == ElementType::F8E4M3 ? "e4m3" : "e5m2";
    if (is_float) return std::string(name_of(program.directives.operand_type));
    return program.shared(operand.tile).type == ElementType::I8 ? "s8" : "u8";
  };
  return {columns, program.fragment_depth(), is_float ? "f" + std::to_string(program.sum_type().bits()) : "s32",
          name(product.rows) + "." + name(product.columns)};
}

Fragments::Fragments(const TileProgram& program)
    : program_(program),
      rows_from_shared_(program.is_hopper && !program.converts()),
      warp_(variable(kWarpNumber)),
      lane_(lane_number()),
      group_(quotient(lane_, 4)),
      pair_(remainder(lane_, 4)) {
  if (program.engine() != Engine::Fragments) wide_.emplace(program);
  for_each_operation<Mma>(program.body, [&](const Mma& mma) {
    const Mma::Operand& rows = mma.products[0].rows;
    if (rows.is_depth_major || wide_) return;
    turns_rows_ = program.directives.is_tf32;
    rows_in_load_ = rows_in_load(program.shared(rows.tile), program.fragments());
    row_order_ = row_order(program.shared(rows.tile));
  });
}

Expr Fragments::position(const Expr& fragment) const {
  if (!rows_from_shared_) return warp_ * program_.fragments() + fragment;
  return (quotient(warp_, 4) * program_.fragments() + fragment) * 4 + remainder(warp_, 4);
}

// Codes that lie side by side in memory arrive in the same thread, so the rows are dealt out to suit them.
Expr Fragments::row(const Expr& fragment, const Expr& lower, const Expr& eight) const {
  if (wide_) return wide_->row(fragment, lower, eight);
  const Expr at = position(fragment);
  if (turns_rows_) return turned_row(at) + lower;
  if (rows_in_load_ == 1) return at * 16 + lower * 8 + group_;
  const int sharers = rows_in_load_ / 2;
  const Expr stored = (quotient(at, sharers) * 8 + group_) * rows_in_load_ + remainder(at, sharers) * 2 + lower;
  if (std::ranges::is_sorted(row_order_)) return stored;
  const int period = static_cast<int>(row_order_.size());
  return quotient(stored, period) * period + looked_up(row_order_, remainder(stored, period));
}

bool Fragments::rows_are_paired() const {
  return wide_ ? wide_->rows.run > 1 : rows_in_load_ > 1 && std::ranges::is_sorted(row_order_);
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
  if (turns_rows_) return load_turned_rows(sequence, tile, position(fragment), k);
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

std::vector<std::vector<Expr>> Fragments::load_rows(Sequence& sequence, const Mma::Operand& operand, int first,
                                                    int count, int only) const {
  const SharedTile* tile = program_.find_shared(operand.tile);
  if (tile && tile->packing.coding != Packing::Whole) {
    if (first == 0) loaded_.erase(tile->name);
    return unpack_rows(sequence, program_, *this, operand, first, count, loaded_[tile->name]);
  }
  std::vector<std::vector<Expr>> registers(program_.fragments());
  for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
    if (only != kAllFragments && fragment != only) continue;
    for (int k = first; k < first + count; k += program_.fragment_depth())
      std::ranges::copy(load_unconverted(sequence, operand, fragment, k), std::back_inserter(registers[fragment]));
  }
  return registers;
}

}  // namespace tilewright::tensorize
