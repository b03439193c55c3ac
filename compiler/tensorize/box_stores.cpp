#include "compiler/tensorize/box_stores.h"

#include <fmt/format.h>

#include "compiler/tensorize/limits.h"

namespace tilewright::tensorize {
namespace {

constexpr auto kUnrolled = hi::ForType::Unrolled;
constexpr int kBoxRows = 16;

Expr unsent() { return load(Halide::Int(32), "unsent", 0); }

}  // namespace

BoxStores::BoxStores(const ProductNest& nest, const Fragments& fragments, Symbols& symbols, const SharedMemory& shared)
    : nest_(nest),
      fragments_(fragments),
      symbols_(symbols),
      shared_(shared),
      columns_(std::gcd(nest.columns, 64)),
      defers_(nest.directives.store == TensorCoreDirectives::Store::Deferred) {}

Stmt BoxStores::around(const Stmt& body) const {
  Stmt s = in_registers("unsent", Halide::Int(32), 1, hi::Block::make(store("unsent", 0, 0), body));
  s = in_registers("corner", Halide::Int(32), static_cast<int>(nest_.writes[0].coordinates.size()), s);
  return in_registers("held", Halide::UInt(32), count() * pairs(), s);
}

Stmt BoxStores::hold(const Expr& box, const Expr& values) const {
  return store("held", Halide::reinterpret(Halide::UInt(32, pairs()), values), run_of(box * pairs(), pairs()));
}

Stmt BoxStores::store_tile(const std::function<Stmt(const Expr&)>& pack) const {
  Sequence sequence;
  sequence << send_rest();
  int axis = 0;
  for (const Expr& coordinate : nest_.writes[0].coordinates)
    sequence << store("corner", hi::substitute({{nest_.row_loop, 0}, {nest_.column_loop, 0}}, coordinate), axis++);
  const Expr box = variable("box");
  sequence << repeat("box", count(), defers_ ? pack(box) : hi::Block::make(pack(box), send(box)), kUnrolled);
  if (defers_) sequence << store("unsent", count(), 0);
  return sequence.done();
}

Stmt BoxStores::send_next() const {
  if (!defers_) return {};
  const Expr box = variable("box");
  const Stmt chosen = repeat("box", count(), when(unsent() == count() - box, send(box)), kUnrolled);
  return when(unsent() > 0, hi::Block::make(chosen, store("unsent", unsent() - 1, 0)));
}

Stmt BoxStores::send_rest() const {
  if (!defers_) return {};
  const Expr box = variable("box");
  return when(unsent() > 0, repeat("box", count(), when(unsent() >= count() - box, send(box)), kUnrolled));
}

Stmt BoxStores::finish() const {
  Sequence sequence;
  return (sequence << send_rest() << ptx("cp.async.bulk.wait_group 0;")).done();
}

Stmt BoxStores::send(const Expr& box) const {
  const Access& access = nest_.writes[0];
  const int line_bytes = columns_ * 2;
  const int in_fragment = nest_.columns / columns_;
  const int box_bytes = kBoxRows * line_bytes;
  const int room = kStagingBytesPerWarp / box_bytes;
  const Expr lane = lane_number();
  // Buffers are used in turn. With an odd number of boxes the turns do not carry over to the next tile, whose first box
  // then waits until all buffers are free.
  const int carried_over = std::gcd(count(), room);
  const int buffers = carried_over > 1 ? carried_over : std::min(count(), room);
  const Expr buffer = shared_address(shared_.offsets.at("staging") + variable(kWarpNumber) * kStagingBytesPerWarp +
                                     box % buffers * box_bytes);
  const auto wait_until = [](int pending) { return ptx(fmt::format("cp.async.bulk.wait_group.read {};", pending)); };
  Sequence sequence;
  sequence << when(is_elected(), when(box == 0, wait_until(carried_over - 1), wait_until(buffers - 1))) << sync_warp();
  // Lanes 8i to 8i + 7 give the lines of register i.
  const Expr lower = remainder(quotient(lane, 8), 2);
  const Expr line = fragments_.rows_are_paired() ? remainder(lane, 8) * 2 + lower : lower * 8 + remainder(lane, 8);
  for (int sixteen = 0; sixteen < columns_ / 16; ++sixteen) {
    const Expr words = load(Halide::UInt(32), "held", run_of(box * pairs() + sixteen * 4, 4));
    const Expr byte = swizzled(line, (sixteen * 2 + quotient(lane, 16)) * 16, line_bytes);
    sequence << ptx("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
                    {buffer + line * line_bytes + byte, words});
  }
  std::vector<int> shape;
  std::vector<Expr> operands;
  for (const Expr& coordinate : access.coordinates) {
    const bool is_row = hi::expr_uses_var(coordinate, nest_.row_loop);
    const bool is_column = hi::expr_uses_var(coordinate, nest_.column_loop);
    const Expr within = is_row      ? fragments_.position(box / in_fragment) * kBoxRows
                        : is_column ? box % in_fragment * columns_
                                    : 0;
    operands.insert(operands.begin(), load(Halide::Int(32), "corner", static_cast<int>(shape.size())) + within);
    shape.push_back(is_row ? kBoxRows : is_column ? columns_ : 1);
  }
  const int rank = static_cast<int>(shape.size());
  operands.insert(operands.begin(),
                  {symbols_.tensor_map(symbols_.tensor_named(access.tensor), shape, line_bytes), buffer});
  const Stmt copy = ptx(fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [$0, {}], [$1];", rank,
                                    operand_list(2, rank)),
                        operands);
  sequence << ptx("fence.proxy.async.shared::cta;") << sync_warp()
           << when(is_elected(), hi::Block::make(copy, ptx("cp.async.bulk.commit_group;")));
  return sequence.done();
}

}  // namespace tilewright::tensorize
