#include "compiler/tensorize/epilogue.h"

namespace tilewright::tensorize {
namespace {

std::string values_of(size_t write) { return "values." + std::to_string(write); }

bool is_fixed_place(const Expr& coordinate) { return hi::is_const(coordinate); }

// Rows of the results in shared memory are padded, so that a warp's stores fall in different banks.
int pitch(const TileProgram& program, const Store& store) {
  return program.directives.stores_along_rows ? program.rows + 4 : store.columns + 8;
}

int floats_of_product(const TileProgram& program, const Store& store) {
  return pitch(program, store) * (program.directives.stores_along_rows ? store.columns : program.rows);
}

// Of the results that a thread takes from shared memory at a time. Where odd rows leave it no vector to store,
// neighbouring threads take neighbouring results, so that a warp still fills whole sectors. A few lines hardly care.
int run_length(const TileProgram& program, const Store& store, Symbols& symbols) {
  constexpr int kManyLines = 64;
  constexpr int kLongRow = 256;
  const int whole = kVectorBytes / program.sum_type().bytes();
  const int tensor = symbols.tensor_named(store.writes[0].tensor);
  const std::vector<Expr> shape = symbols.shape(tensor);
  const auto length = shape.empty() ? std::nullopt : hi::as_const_int(shape.back());
  const int lines = program.directives.stores_along_rows ? store.columns : program.rows;
  if (length.value_or(0) < kLongRow || lines <= kManyLines || program.parts.blocks > 1 ||
      symbols.program().storage(tensor).row_multiple > 1) {
    return whole;
  }
  return static_cast<int>(std::gcd<int64_t>(*length, whole));
}

}  // namespace

Epilogue::Epilogue(const TileProgram& program, const Store& store, const Fragments& fragments, Symbols& symbols,
                   SharedMemory& shared)
    : program_(program),
      store_(store),
      fragments_(fragments),
      symbols_(symbols),
      elements_(program, fragments, symbols, shared) {
  for (const Access& write : store.writes) values_.push_back(write.value);
  if (is_by_tma(store.route)) boxes_.emplace(program, store, fragments, symbols, shared);
}

int Epilogue::bytes_over_rings(const TileProgram& program, const Store& store) {
  const int products = static_cast<int>(uses_of(store).reads.size());
  return store.route == kThroughShared ? products * floats_of_product(program, store) * program.sum_type().bytes() : 0;
}

Stmt Epilogue::evaluate(const Elements::Place& place, const Expr& number) const {
  Sequence values;
  for (size_t i = 0; i < values_.size(); ++i)
    values << store(values_of(i), values_[i], number * place.run.width + Elements::element());
  return elements_.at(place, values.done());
}

Stmt Epilogue::write(const Elements::Run& run, const Expr& number) const {
  std::vector<Expr> writes;
  for (const Access& access : store_.writes) {
    const Expr value = load(access.value.type(), values_of(writes.size()), number * run.width + Elements::element());
    writes.push_back(write_call(access.tensor, access.mode, access.guard, value, access.coordinates));
  }
  return elements_.at({run}, hi::Evaluate::make(stores_call(0, writes)));
}

Stmt Epilogue::with_values(int count, const Stmt& body) const {
  Stmt s = body;
  for (size_t i = 0; i < values_.size(); ++i) s = in_registers(values_of(i), values_[i].type(), count, s);
  return s;
}

Stmt Epilogue::prefetch() const {
  Sequence sequence;
  // Data that places the whole tile, as a position in a cache does.
  std::vector<Expr> wanted_later = values_;
  for (const Access& write : store_.writes) {
    for (const Expr& coordinate : write.coordinates) {
      const auto is_fixed = [](const Access& read) { return std::ranges::all_of(read.coordinates, is_fixed_place); };
      const auto is_known = [&](const Expr& other) { return hi::equal(other, coordinate); };
      if (std::ranges::all_of(reads_in(coordinate), is_fixed) && std::ranges::none_of(wanted_later, is_known))
        wanted_later.push_back(coordinate);
    }
  }
  for (const Expr& value : wanted_later) {
    for (const Access& read : reads_in(hi::substitute_in_all_lets(value))) {
      const int tensor = symbols_.tensor_named(read.tensor);
      if (symbols_.program().is_shared(tensor)) continue;
      if (read.coordinates.empty())
        sequence << when(thread_number() == 0, prefetch_to_cache(symbols_.memory(tensor), Expr(int64_t{0})));
      bool is_known = read.coordinates.size() == 1 && tile_calls(read.coordinates).empty();
      for_each_operation<Define>(program_.body, [&](const Define& later) {
        is_known = is_known && !hi::expr_uses_var(read.coordinates[0], later.name);
      });
      if (!is_known) continue;
      const bool along_rows = hi::expr_uses_var(read.coordinates[0], kRow);
      const int bytes = symbols_.unit_type(tensor).bytes();
      const Expr own = thread_number() * (32 / bytes);
      const Expr index = hi::substitute({{kRow, along_rows ? own : 0}, {kColumn, own}}, read.coordinates[0]);
      const Expr wanted =
          own < (along_rows ? program_.rows : store_.columns) && index >= 0 && index < symbols_.shape(tensor)[0];
      sequence << when(wanted, prefetch_to_cache(symbols_.memory(tensor), symbols_.offset(tensor, {index}) * bytes));
    }
  }
  return sequence.done();
}

Stmt Epilogue::store_tile() const {
  if (store_.columns == 0) return rows_alone();
  return store_.route == kThroughShared ? through_shared() : store_.route == kDirect ? directly() : by_tma();
}

Stmt Epilogue::around(const Stmt& tasks) const {
  return boxes_ ? boxes_->around(hi::Block::make(tasks, boxes_->finish())) : tasks;
}

Stmt Epilogue::rows_alone() const {
  const Elements::Place place = elements_.row(variable("stored_row"), values_);
  const Stmt body = with_values(1, hi::Block::make(evaluate(place, 0), write(place.run, 0)));
  return when(fragments_.is_first_of_row(), repeat("stored_row", 2 * program_.fragments(), body, kUnrolled));
}

// Values are evaluated in batches, so that what they read is loaded together.
Stmt Epilogue::directly() const {
  const int pairs = store_.columns / 4;
  const int batch = std::gcd(pairs, 16);
  const Expr own = variable("pair");
  const bool along_rows = program_.directives.stores_along_rows && fragments_.rows_are_paired();
  const auto place = elements_.pair(variable("fragment"), variable("batch") * batch + own, along_rows, values_);
  const Stmt body = hi::Block::make(repeat("pair", batch, evaluate(place, own), kUnrolled),
                                    repeat("pair", batch, write(place.run, own), kUnrolled));
  return repeat("fragment", program_.fragments(),
                repeat("batch", pairs / batch, with_values(2 * batch, body), kUnrolled), kUnrolled);
}

// Each part leaves its sums over the rings. Then each takes a share of the tile, adds the parts in order and writes.
Stmt Epilogue::through_shared() const {
  const int unit = program_.sum_type().bytes();
  const int width = run_length(program_, store_, symbols_);
  const int pieces = kVectorBytes / unit / width;  // Runs that a thread takes from one line.
  const bool along_rows = program_.directives.stores_along_rows;
  const int parts = program_.parts.blocks;
  const int floats = floats_of_product(program_, store_);
  const int pitch = tensorize::pitch(program_, store_);
  const Stmt meet = isa::barrier_sync(isa::kMultipliersBarrier, program_.threads());
  Sequence sequence;
  sequence << meet;
  const auto [pair, own_sums] =
      elements_.pair(variable("fragment"), variable("pair"), along_rows && fragments_.rows_are_paired(), values_);
  int start_of_product = 0;
  for (const auto& [tile, sums] : own_sums) {
    const Expr first =
        start_of_product + (along_rows ? pair.column * pitch + pair.row : pair.row * pitch + pair.column);
    const Stmt leave = store(kRings, sums, hi::Ramp::make(first, pair.along_rows == along_rows ? 1 : pitch, 2), 2);
    sequence << repeat("fragment", program_.fragments(), repeat("pair", store_.columns / 4, leave, kUnrolled),
                       kUnrolled);
    start_of_product += floats;
  }
  sequence << (parts > 1 ? hi::Block::make({isa::publish_to_cluster(), cluster_arrive(false), cluster_wait()}) : meet);

  const int across = along_rows ? 1 : 0;
  const int lines = along_rows ? store_.columns : program_.rows;
  const int runs_in_line = (along_rows ? program_.rows : store_.columns) / width / pieces;
  const int sharers = parts * program_.threads();
  const int batch = std::clamp<int>((lines * runs_in_line + sharers - 1) / sharers, 1,
                                    std::max<int>(16 / parts / own_sums.size(), 1));
  const Expr count =
      sequence.let("runs", Halide::min(program_.extents[across] - store_.origin[across], lines) * runs_in_line);
  const Expr first = sequence.let("first", variable(program_.parts.loop) * program_.threads() + thread_number());
  const Expr number = (variable("round") * batch + variable("own")) * sharers + first;
  const Expr valid = Halide::min(number, count - 1);
  const Expr line = quotient(valid, runs_in_line);
  const auto in_pieces = [&](const Stmt& body) { return pieces > 1 ? repeat("piece", pieces, body, kUnrolled) : body; };
  const Expr own = pieces > 1 ? variable("own") * pieces + variable("piece") : variable("own");
  Expr start = remainder(valid, runs_in_line) * width;
  if (pieces > 1) start += variable("piece") * (runs_in_line * width);
  Elements::Place place{{along_rows ? start : line, along_rows ? line : start, width, along_rows}};
  Sequence gather;
  for (const auto& [tile, unused] : own_sums) {
    const Expr index = static_cast<int>(place.inputs.size()) * floats + line * pitch + start;
    Expr& sums = place.inputs[tile];
    if (parts == 1) sums = load(program_.sum_type(), kRings, run_of(index, width), width);
    for (int part = 0; parts > 1 && part < parts; ++part) {
      const Expr rank = part * program_.multicast.blocks + variable(program_.multicast.loop);
      const Expr term = gather.let(
          "term",
          isa::load_in_cluster(program_.sum_type(width), address_in_cluster(shared_address(index * unit), rank)));
      sums = part == 0 ? term : add_sums(sums, term);
    }
  }
  gather << evaluate(place, own);
  const Stmt round =
      hi::Block::make(repeat("own", batch, in_pieces(gather.done()), kUnrolled),
                      repeat("own", batch, when(number < count, in_pieces(write(place.run, own))), kUnrolled));
  sequence << repeat("round", (count - first + (batch * sharers - 1)) / (batch * sharers),
                     with_values(batch * pieces * width, round));
  return sequence.done();
}

Stmt Epilogue::by_tma() const {
  const int pairs = boxes_->pairs();
  const int in_fragment = boxes_->count() / program_.fragments();
  return boxes_->store_tile([&](const Expr& box) {
    const auto place = elements_.pair(box / in_fragment, box % in_fragment * pairs + variable("pair"), false, values_);
    const Expr values = load(values_[0].type(), values_of(0), run_of(0, 2 * pairs));
    return with_values(2 * pairs, hi::Block::make(repeat("pair", pairs, evaluate(place, variable("pair")), kUnrolled),
                                                  boxes_->hold(box, values)));
  });
}

}  // namespace tilewright::tensorize
