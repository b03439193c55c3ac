#include "compiler/tensorize/box_stores.h"

namespace tilewright::tensorize {
namespace {

constexpr int kBoxRows = 16;

Expr unsent() { return load(Halide::Int(32), "unsent", 0); }

// In bytes of kStaging.
Expr own_staging(const TileProgram& program) { return variable(kWarpNumber) * program.directives.staging_bytes; }

// A scattering warp has one box at a time. Behind it lies the address of each row, or 0 for one that is dropped.
Expr address_slot(const TileProgram& program, const Expr& row) {
  const int box_bytes = program.directives.stores_along_rows ? kBoxRows * kBoxRows * 2 : kStoredBoxBytes;
  return quotient(own_staging(program) + box_bytes, 8) + row;
}

}  // namespace

BoxStores::BoxStores(const TileProgram& program, const Store& store, const Fragments& fragments, Symbols& symbols,
                     const SharedMemory& shared)
    : program_(program),
      store_(store),
      fragments_(fragments),
      symbols_(symbols),
      shared_(shared),
      columns_(program.directives.stores_along_rows ? kBoxRows : std::gcd(store.columns, 64)),
      defers_(store.route == kDeferred),
      turns_(program.directives.stores_along_rows) {
  for_each_operation<Store>(program.body, [&](const Store& other) {
    has_staging_alone_ = has_staging_alone_ && (&other == &store || !is_by_tma(other.route));
  });
}

Stmt BoxStores::with_registers(const Stmt& body) const {
  const Stmt s = in_registers("corner", Halide::Int(32), static_cast<int>(store_.writes[0].coordinates.size()), body);
  return in_registers("held", Halide::UInt(32), count() * pairs(), s);
}

Stmt BoxStores::around(const Stmt& body) const {
  if (!defers_) return body;
  return with_registers(in_registers("unsent", Halide::Int(32), 1, hi::Block::make(store("unsent", 0, 0), body)));
}

Stmt BoxStores::hold(const Expr& box, const Expr& values) const {
  return store("held", Halide::reinterpret(Halide::UInt(32, pairs()), values), run_of(box * pairs(), pairs()));
}

Stmt BoxStores::store_tile(const std::function<Stmt(const Expr&)>& pack) const {
  Sequence sequence;
  sequence << send_rest();
  const Stmt note = note_places(sequence);
  const Expr box = variable("box");
  if (defers_)
    return (sequence << repeat("box", count(), pack(box), kUnrolled) << note << store("unsent", count(), 0)).done();
  sequence << note << repeat("box", count(), hi::Block::make(pack(box), send(box)), kUnrolled);
  return with_registers(sequence.done());
}

Stmt BoxStores::note_places(Sequence& before) const {
  const Access& access = store_.writes[0];
  const auto at_corner = [](const Expr& expr) { return hi::substitute({{kRow, 0}, {kColumn, 0}}, expr); };
  Sequence sequence;
  if (!store_.is_scattered) {
    int axis = 0;
    for (const Expr& coordinate : access.coordinates) sequence << store("corner", at_corner(coordinate), axis++);
    return sequence.done();
  }
  const int tensor = symbols_.tensor_named(access.tensor);
  symbols_.rely_on_alignment(tensor);
  symbols_.rely_on_whole_rows(tensor);
  const std::vector<Expr> shape = symbols_.shape(tensor);
  const int lines = turns_ ? store_.columns : program_.fragments() * kBoxRows;
  const int together = turns_ ? kWarpSize : kBoxRows;
  const Expr line = remainder(lane_number(), together);
  sequence << store("corner", shape.back() - at_corner(access.coordinates.back()), 0) << sync_warp();
  for (int first = 0; first < lines; first += together) {
    const std::map<std::string, Expr> own = {
        {kRow, turns_ ? 0 : fragments_.position(first / kBoxRows) * kBoxRows + line},
        {kColumn, turns_ ? first + line : 0}};
    Expr is_kept = before.let("is_kept", hi::substitute(own, access.guard));
    std::vector<Expr> place;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      place.push_back(before.let("place", hi::substitute(own, access.coordinates[axis])));
      is_kept = is_kept && place[axis] >= 0 && place[axis] < shape[axis];
    }
    const Expr address = variable(symbols_.memory(tensor), Halide::Int(64)) + symbols_.offset(tensor, place) * 2;
    sequence << when(lane_number() < together, store(kStaging, select(is_kept, address, hi::make_zero(address.type())),
                                                     address_slot(program_, first + line)));
  }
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
  return (sequence << send_rest() << (store_.is_scattered ? Stmt() : isa::await_tma_stores())).done();
}

Stmt BoxStores::fill(const Expr& buffer, const Expr& box) const {
  const Expr lane = lane_number();
  const Expr lower = remainder(quotient(lane, 8), 2);
  const Expr row = fragments_.rows_are_paired() ? remainder(lane, 8) * 2 + lower : lower * 8 + remainder(lane, 8);
  Sequence sequence;
  for (int sixteen = 0; sixteen < columns_ / 16; ++sixteen) {
    const Expr words = load(Halide::UInt(32), "held", run_of(box * pairs() + sixteen * 4, 4));
    const Expr eight = sixteen * 2 + quotient(lane, 16);
    const Expr line = turns_ ? eight * 8 + remainder(lane, 8) : row;
    const Expr byte = swizzled(line, (turns_ ? lower : eight) * 16, line_bytes());
    sequence << isa::store_matrices(buffer + line * line_bytes() + byte, words, turns_);
  }
  return sequence.done();
}

Stmt BoxStores::scatter(const Expr& box) const {
  const int in_line = line_bytes() / kVectorBytes;
  const int in_fragment = store_.columns / columns_;
  const Expr byte = remainder(lane_number(), in_line) * kVectorBytes;
  const Expr in_row = (turns_ ? fragments_.position(box / in_fragment) : box % in_fragment) * line_bytes() + byte;
  const Expr first_line = (turns_ ? box % in_fragment : box / in_fragment) * kBoxRows;
  const Expr is_inside = quotient(in_row, 2) < load(Halide::Int(32), "corner", 0);
  Sequence sequence;
  Sequence stores;
  sequence << sync_warp() << fill(shared_address(shared_.offsets.at(kStaging) + own_staging(program_)), box)
           << sync_warp();
  for (int first = 0; first < kBoxRows; first += kWarpSize / in_line) {
    const Expr line = first + quotient(lane_number(), in_line);
    const Expr from = quotient(own_staging(program_) + line * line_bytes() + swizzled(line, byte, line_bytes()), 4);
    const Expr words = sequence.let("words", load(Halide::UInt(32), kStaging, run_of(from, 4), 4));
    const Expr row = sequence.let("to", load(Halide::Int(64), kStaging, address_slot(program_, first_line + line)));
    stores << when(row != 0 && is_inside,
                   ptx("st.global.v4.b32 [$0], {$1, $2, $3, $4};", {row + Halide::cast<int64_t>(in_row), words}));
  }
  return (sequence << stores.done()).done();
}

Stmt BoxStores::send(const Expr& box) const {
  if (store_.is_scattered) return scatter(box);
  const Access& access = store_.writes[0];
  const int in_fragment = store_.columns / columns_;
  const int box_bytes = kBoxRows * line_bytes();
  const int room = program_.directives.staging_bytes / box_bytes;
  // Buffers are used in rotation. With an odd number of boxes, or with other stores between, that does not carry over
  // to the next tile, whose first box then waits until all buffers are free.
  const int carried_over = has_staging_alone_ ? std::gcd(count(), room) : 1;
  const int buffers = carried_over > 1 ? carried_over : std::min(count(), room);
  const Expr buffer = shared_address(shared_.offsets.at(kStaging) + own_staging(program_) + box % buffers * box_bytes);
  Sequence sequence;
  sequence << when(isa::is_elected(),
                   when(box == 0, isa::await_tma_reads(carried_over - 1), isa::await_tma_reads(buffers - 1)))
           << sync_warp() << fill(buffer, box);
  std::vector<int> shape;
  std::vector<Expr> corner;
  for (const Expr& coordinate : access.coordinates) {
    const bool is_row = hi::expr_uses_var(coordinate, kRow);
    const bool is_column = hi::expr_uses_var(coordinate, kColumn);
    const Expr within = is_row      ? fragments_.position(box / in_fragment) * kBoxRows
                        : is_column ? box % in_fragment * columns_
                                    : 0;
    corner.push_back(load(Halide::Int(32), "corner", static_cast<int>(shape.size())) + within);
    shape.push_back(is_row ? kBoxRows : is_column ? columns_ : 1);
  }
  const Expr map = symbols_.tensor_map(symbols_.tensor_named(access.tensor), shape, line_bytes());
  sequence << isa::publish_to_async() << sync_warp() << when(isa::is_elected(), isa::tma_store({map, corner}, buffer));
  return sequence.done();
}

}  // namespace tilewright::tensorize
