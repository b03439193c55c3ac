// A block before Hopper, whose threads all load and all multiply.
#include "compiler/tensorize/blocks.h"
#include "compiler/tensorize/cursor.h"
#include "compiler/tensorize/thread_copies.h"
#include "compiler/tensorize/wide_products.h"
#include "compiler/tensorize/widened_fp8.h"

namespace tilewright::tensorize {
namespace {

class AmpereMultipliers : public Multipliers {
 public:
  using Multipliers::Multipliers;

 private:
  void add(Sequence& sequence, const Operation& operation) override {
    if (const Acquire* acquire = operation.as<Acquire>()) {
      sequence << take_slot(acquire->ring);
    } else if (operation.as<Mma>() && program_.engine() != Engine::Fragments) {
      sequence << multiply_wide_floats(program_, *operation.as<Mma>());
    } else if (const Mma* mma = operation.as<Mma>()) {
      for (const Mma::Product& product : mma->products) {
        const Type all = fragments_.all_of(product.sums).type();
        if (mma->overwrites) sequence << fragments_.set_all(product.sums, hi::make_zero(all));
      }
      for (int first = mma->first - mma->first % chunk_depth(); first < mma->first + mma->depth;
           first += chunk_depth()) {
        for (const Mma::Product& product : mma->products) multiply(sequence, *mma, product, first);
      }
    } else if (const Loop* loop = operation.as<Loop>()) {
      sequence << run(*loop);
    } else {
      Multipliers::add(sequence, operation);
    }
  }

  // Operands are loaded for this much of k at a time: one ldmatrix's worth for eight columns.
  int chunk_depth() const { return 2 * program_.fragment_depth(); }
  RingCursor cursor_of(int ring) const { return {ring, program_.rings[ring].stages}; }

  // Rows are whole chunks long, so a chunk is inside its tensor or all zeros.
  Stmt copy_tile(const SharedTile& tile, const Expr& slot) {
    const int threads = program_.threads();
    const int in_line = tile.row_bytes() / kVectorBytes;
    const int chunks = tile.lines * in_line;
    const Expr chunk = variable("copy") * threads + thread_number();
    const Expr line = quotient(chunk, in_line);
    const Expr byte = remainder(chunk, in_line) * kVectorBytes;
    const std::vector<Expr> coordinates = tile.coordinates(line, byte);
    const std::vector<Expr> shape = symbols_.shape(tile.tensor);
    Expr inside = tile.is_live.defined() ? hi::substitute(kRow, line, tile.is_live) : hi::const_true();
    for (size_t axis = 0; axis < shape.size(); ++axis)
      inside = inside && coordinates[axis] >= 0 && coordinates[axis] < shape[axis];
    symbols_.rely_on_alignment(tile.tensor);
    const int unit = unit_bytes(tile.type);
    const Expr offset = select(inside, symbols_.offset(tile.tensor, coordinates), hi::make_zero(Halide::Int(64)));
    const Expr length = select(inside, min((shape.back() - coordinates.back()) * Expr(int64_t{unit}), kVectorBytes), 0);
    const Stmt copy = isa::copy_async(shared_address(tile.byte(slot, line, byte)),
                                      variable(symbols_.memory(tile.tensor), Halide::Int(64)) + offset * unit,
                                      Halide::cast<int>(length));
    return repeat("copy", (chunks + threads - 1) / threads, when(chunk < chunks, copy), hi::ForType::Unrolled);
  }

  Stmt fill(int ring, const Expr& slot) {
    Sequence sequence;
    const Expr to = sequence.let("to", slot);
    for (const std::string& name : program_.rings[ring].tiles) {
      const SharedTile& tile = program_.shared(name);
      if (tile.load.is_by_threads()) {
        sequence << fill_by_threads(tile, to, thread_number(), program_.threads(), symbols_);
        continue;
      }
      const Stmt fill = tile.value.defined()
                            ? compute_line(sequence, tile, to, thread_number(), program_.threads())
                            : tile.from_either([&](const SharedTile& own) { return copy_tile(own, to); });
      sequence << fill;
    }
    return sequence.done();
  }

  // Every call commits a group, so that the count of pending groups says which slice has arrived.
  Stmt start_slice(int ring, const Expr& slice, const Expr& slot) {
    const Stmt copies = hi::LetStmt::make(loop_->slice, slice, fill(ring, slot));
    return hi::Block::make(when(slice < loop_->count, copies), isa::commit_copies());
  }

  Stmt take_slot(int ring) {
    const RingCursor cursor = cursor_of(ring);
    const int stages = program_.rings[ring].stages;
    if (!loop_) {
      return hi::Block::make(
          {cursor.advance(), fill(ring, cursor.slot()), isa::commit_copies(), isa::await_copies(0), sync_block()});
    }
    // After the barrier, every warp is done with the slot before this one, and it can be filled again.
    return hi::Block::make({isa::await_copies(stages - 2), sync_block(), cursor.advance(),
                            start_slice(ring, variable(loop_->slice) + (stages - 1), cursor.earlier())});
  }

  Stmt run(const Loop& loop) {
    const Loop* outer = std::exchange(loop_, &loop);
    Sequence sequence;
    for (const Operation& operation : loop.body) {
      const Acquire* acquire = operation.as<Acquire>();
      if (!acquire) continue;
      const int stages = program_.rings[acquire->ring].stages;
      const Expr early = variable("early");
      const Expr slot = outer ? remainder(cursor_of(acquire->ring).next() + early, stages) : early;
      if (outer) sequence << sync_block();
      sequence << repeat("early", stages - 1, start_slice(acquire->ring, early, slot));
    }
    sequence << emit_loop(loop, [&](const Operations& part) { return emit(part); });
    loop_ = outer;
    return sequence.done();
  }

  // The registers of each instruction that 32 bytes of an operand go into.
  std::vector<Expr> prepared(Sequence& sequence, const Mma::Operand& operand, const Expr& registers) const {
    if (!is_narrow_float(program_.directives.operand_type)) return {registers};
    const auto [even, odd] = widened_fp8(sequence, program_.shared(operand.tile).type, registers);
    return {even, odd};
  }

  void multiply(Sequence& sequence, const Mma& mma, const Mma::Product& product, int first) {
    const Expr lane = lane_number();
    const Expr eight = variable("eight");
    const int width = program_.registers.at(product.sums).columns;
    const auto rows = fragments_.load_rows(sequence, product.rows, first, chunk_depth(), mma.fragment);
    const SharedTile& tile = program_.shared(product.columns.tile);
    const Expr slot = slot_of(tile);
    const Expr at = product.columns.is_depth_major ? tile.byte(slot, eight * 8 + remainder(lane, 8),
                                                               first * unit_bytes(tile.type) + quotient(lane, 8) * 16)
                                                   : tile.byte(slot, first + lane, eight * 16);
    Sequence body;
    const Expr columns = body.let("columns", isa::load_matrices(shared_address(at), !product.columns.is_depth_major));
    const isa::Shape shape = is_narrow_float(program_.directives.operand_type) ? isa::Shape{8, 16, "f32", "f16.f16"}
                                                                               : shape_of(program_, product, 8);
    for (int half = 0; half < 2; ++half) {
      const int k = first + half * program_.fragment_depth();
      if (k < mma.first || k >= mma.first + mma.depth) continue;
      const auto right = prepared(body, product.columns, hi::Shuffle::make_slice(columns, 2 * half, 1, 2));
      for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
        if (!mma.takes(fragment)) continue;
        const Expr index = run_of((mma.fragment == fragment ? 0 : fragment) * (width / 2) + eight * 4, 4);
        const auto left = prepared(sequence, product.rows,
                                   hi::Shuffle::make_slice(hi::Shuffle::make_concat(rows[fragment]), 4 * half, 1, 4));
        for (size_t i = 0; i < left.size(); ++i) {
          const Expr sums = isa::mma(shape, load(program_.sum_type(), product.sums, index), left[i], right[i]);
          body << store(product.sums, sums, index);
        }
      }
    }
    sequence << repeat("eight", width / 8, body.done(), hi::ForType::Unrolled);
  }

  const Loop* loop_ = nullptr;
};

}  // namespace

Stmt ampere_block(const TileProgram& program, const TaskOrder& order, Symbols& symbols, LoweredKernel& out) {
  out.threads = program.threads();
  out.blocks_per_processor = 1;
  return AmpereMultipliers(program, symbols, out.shared).build(order);
}

}  // namespace tilewright::tensorize
