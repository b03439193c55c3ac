#include <fmt/format.h>

#include "compiler/tensorize/pipelines.h"

namespace tilewright::tensorize {
namespace {

constexpr int kChunkBytes = 16;
// Operands are loaded for this much of k at a time: one ldmatrix's worth for eight columns.
int chunk_depth(const ProductNest& nest) { return 2 * nest.fragment_depth(); }

// Rows are whole chunks long, so a chunk is inside its tensor or all zeros.
Stmt copy_tile(const ProductNest& nest, const Tile& tile, const Expr& slot, Symbols& symbols) {
  const int in_line = tile.row_bytes() / kChunkBytes;
  const int chunks = tile.lines() * in_line;
  const Expr chunk = variable("copy") * nest.threads() + thread_number();
  const Expr line = quotient(chunk, in_line);
  const Expr byte = remainder(chunk, in_line) * kChunkBytes;
  const std::vector<Expr> coordinates = coordinates_in(tile, line, byte);
  const std::vector<Expr> shape = symbols.shape(tile.tensor);
  Expr inside = hi::const_true();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    inside = inside && coordinates[axis] >= 0 && coordinates[axis] < shape[axis];
  symbols.rely_on_alignment(tile.tensor);
  const Expr offset = Halide::select(inside, symbols.offset(tile.tensor, coordinates), hi::make_zero(Halide::Int(64)));
  const Expr length = Halide::select(
      inside,
      Halide::min((shape.back() - coordinates.back()) * Halide::cast<int64_t>(unit_bytes(tile.type)), kChunkBytes), 0);
  const Stmt copy = ptx("cp.async.cg.shared.global [$0], [$1], 16, $2;",
                        {shared_address(tile.byte(slot, line, byte)),
                         variable(symbols.memory(tile.tensor), Halide::Int(64)) + offset * unit_bytes(tile.type),
                         Halide::cast<int>(length)});
  return repeat("copy", (chunks + nest.threads() - 1) / nest.threads(), when(chunk < chunks, copy),
                hi::ForType::Unrolled);
}

// Every call commits a group, so that the count of pending groups says which stage has arrived.
Stmt start_stage(const ProductNest& nest, const Expr& step, const Expr& slot, Symbols& symbols) {
  Sequence copies;
  const Expr to = copies.let("to", slot);
  copies.let_exactly(nest.step_loop, step);
  for (const Tile& tile : nest.tiles) copies << copy_tile(nest, tile, to, symbols);
  return hi::Block::make(when(step < nest.steps, copies.done()), ptx("cp.async.commit_group;"));
}

void multiply(Sequence& sequence, const ProductNest& nest, const Fragments& fragments, const Expr& slot, int first) {
  const Expr lane = lane_number();
  const Expr eight = variable("eight");
  for (size_t product = 0; product < nest.products.size(); ++product) {
    const std::string text = fmt::format(
        "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{1} {3}, {4}, {5}, {3};", nest.fragment_depth(), nest.sum_name(),
        nest.operand_names(nest.products[product]), operand_list(0, 4), operand_list(8, 4), operand_list(12, 2));
    const auto rows = fragments.load_rows(sequence, nest.products[product].rows, slot, first, chunk_depth(nest));
    const Tile& tile = nest.tile(nest.products[product].columns);
    const Expr at = tile.is_depth_major() ? tile.byte(slot, eight * 8 + remainder(lane, 8),
                                                      first * unit_bytes(tile.type) + quotient(lane, 8) * 16)
                                          : tile.byte(slot, first + lane, eight * 16);
    Sequence body;
    const Expr columns = body.let("columns", load_matrices(shared_address(at), 4, !tile.is_depth_major()));
    for (int half = 0; half < 2; ++half) {
      for (int fragment = 0; fragment < nest.fragments(); ++fragment) {
        const Expr index = run_of(fragment * (nest.columns / 2) + eight * 4, 4);
        const Expr sums = load(nest.sum_type(), Fragments::results(product), index);
        const Expr operand = hi::Shuffle::make_slice(hi::Shuffle::make_concat(rows[fragment]), 4 * half, 1, 4);
        body << store(Fragments::results(product),
                      ptx(Instruction::Update, sums.type(), text,
                          {sums, operand, hi::Shuffle::make_slice(columns, 2 * half, 1, 2)}),
                      index);
      }
    }
    sequence << repeat("eight", nest.columns / 8, body.done(), hi::ForType::Unrolled);
  }
}

}  // namespace

Stmt ampere_pipeline(const ProductNest& nest, const TileOrder& order, Symbols& symbols, LoweredKernel& out) {
  out.threads = nest.threads();
  out.blocks_per_processor = 1;
  const Fragments fragments(nest, false);
  const RingCursor cursor(nest.stages);
  Epilogue epilogue(nest, fragments, symbols, out.shared);

  Sequence step;
  const Expr slot = step.let("slot", cursor.slot());
  // After the barrier, every warp is done with the stage before this one, and it can be filled again.
  step << ptx(fmt::format("cp.async.wait_group {};", nest.stages - 2)) << sync_block()
       << start_stage(nest, variable("current") + (nest.stages - 1), Halide::select(slot == 0, nest.stages, slot) - 1,
                      symbols);
  for (int first = 0; first < nest.depth; first += chunk_depth(nest)) multiply(step, nest, fragments, slot, first);
  step << cursor.advance();

  Sequence tile;
  tile << repeat("early", nest.stages - 1, start_stage(nest, variable("early"), variable("early"), symbols))
       << epilogue.prefetch() << fragments.clear_results() << cursor.around(repeat("current", nest.steps, step.done()))
       << epilogue.store_tile();
  return order.for_each(fragments.with_results(tile.done()));
}

}  // namespace tilewright::tensorize
