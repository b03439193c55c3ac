#include "compiler/tensorize/epilogue.h"

#include <fmt/format.h>

namespace tilewright::tensorize {
namespace {

using Store = TensorCoreDirectives::Store;
constexpr auto kUnrolled = hi::ForType::Unrolled;
constexpr const char* kLane = "result";

std::string values_of(size_t write) { return "values." + std::to_string(write); }
std::string sums_of(size_t product) { return "finished." + std::to_string(product); }

// Rows of the results in shared memory are padded, so that a warp's stores fall in different banks.
int pitch(const ProductNest& nest) { return nest.directives.stores_along_rows ? nest.rows + 4 : nest.columns + 8; }
int floats_of_product(const ProductNest& nest) {
  return pitch(nest) * (nest.directives.stores_along_rows ? nest.columns : nest.rows);
}

class UseSums : public hi::IRMutator {
 public:
  explicit UseSums(const std::string& func) : func_(func) {}

 private:
  using IRMutator::visit;

  Expr visit(const hi::Call* op) override {
    return op->name == func_ ? load(op->type, sums_of(op->value_index), variable(kLane)) : IRMutator::visit(op);
  }

  const std::string& func_;
};

class FindReads : public hi::IRGraphVisitor {
 public:
  std::vector<Access> reads;

 private:
  using IRGraphVisitor::visit;

  void visit(const hi::Call* op) override {
    if (const auto read = as_read(op)) return reads.push_back(*read);
    IRGraphVisitor::visit(op);
  }
};

}  // namespace

Stmt sync_multipliers(const ProductNest& nest) { return ptx(fmt::format("barrier.sync 1, {};", nest.threads())); }

Epilogue::Epilogue(const ProductNest& nest, const Fragments& fragments, Symbols& symbols, SharedMemory& shared)
    : nest_(nest), fragments_(fragments), symbols_(symbols), shared_(shared) {
  if (nest.stores_by_tma()) boxes_.emplace(nest, fragments, symbols, shared);
}

int Epilogue::bytes_over_ring(const ProductNest& nest) {
  return nest.directives.store == Store::Shared ? static_cast<int>(nest.products.size()) * floats_of_product(nest) * 4
                                                : 0;
}

Stmt Epilogue::at(const Run& run, const Stmt& body) {
  // Halide sees that the run is aligned only if its start is written as a multiple.
  Sequence sequence;
  const Expr start =
      sequence.let("run", quotient(run.along_rows ? run.row : run.column, run.width)) * run.width + variable(kLane);
  const Expr across = sequence.let("across", run.along_rows ? run.column : run.row);
  Stmt s = hi::substitute(
      {{nest_.row_loop, run.along_rows ? start : across}, {nest_.column_loop, run.along_rows ? across : start}}, body);
  s = repeat(kLane, run.width, s, run.width > 1 ? hi::ForType::Vectorized : hi::ForType::Serial);
  s = hi::simplify(hi::vectorize_loops(hi::simplify(s), {}));
  return (sequence << hi::simplify(flatten_accesses(s, symbols_, shared_))).done();
}

Stmt Epilogue::evaluate(const Run& run, const std::vector<Expr>& sums, const Expr& place) {
  Sequence values;
  for (size_t i = 0; i < nest_.writes.size(); ++i) {
    values << store(values_of(i), UseSums(nest_.sums).mutate(nest_.writes[i].value),
                    place * run.width + variable(kLane));
  }
  Stmt s = at(run, values.done());
  for (size_t i = 0; i < sums.size(); ++i) {
    s = in_registers(sums_of(i), nest_.sum_type(), run.width,
                     hi::Block::make(store(sums_of(i), sums[i], run_of(0, run.width)), s));
  }
  return s;
}

Stmt Epilogue::write(const Run& run, const Expr& place) {
  std::vector<Expr> writes;
  for (const Access& access : nest_.writes) {
    const Expr value = load(access.value.type(), values_of(writes.size()), place * run.width + variable(kLane));
    writes.push_back(write_call(access.tensor, access.mode, access.guard, value, access.coordinates));
  }
  return at(run, hi::Evaluate::make(stores_call(0, writes)));
}

Stmt Epilogue::with_values(int count, const Stmt& body) const {
  Stmt s = body;
  for (size_t i = 0; i < nest_.writes.size(); ++i)
    s = in_registers(values_of(i), nest_.writes[i].value.type(), count, s);
  return s;
}

// A thread's four results in eight columns make two pairs, of neighbouring columns or of its two rows.
std::pair<Epilogue::Run, std::vector<Expr>> Epilogue::pair_in_fragment(const Expr& fragment, const Expr& pair,
                                                                       bool along_rows) const {
  const Expr column = fragments_.column(pair / 2);
  const Run run = along_rows ? Run{fragments_.row(fragment, 0), column + pair % 2, 2, true}
                             : Run{fragments_.row(fragment, pair % 2), column, 2, false};
  const Expr first = fragment * (nest_.columns / 2) + pair / 2 * 4 + pair % 2 * (along_rows ? 1 : 2);
  std::vector<Expr> sums;
  sums.reserve(nest_.products.size());
  for (size_t i = 0; i < nest_.products.size(); ++i)
    sums.push_back(load(nest_.sum_type(), Fragments::results(i), hi::Ramp::make(first, along_rows ? 2 : 1, 2)));
  return {run, sums};
}

Stmt Epilogue::prefetch() {
  FindReads finder;
  for (const Access& access : nest_.writes) hi::substitute_in_all_lets(access.value).accept(&finder);
  Sequence sequence;
  for (const Access& read : finder.reads) {
    const int tensor = symbols_.tensor_named(read.tensor);
    if (read.coordinates.size() != 1) continue;
    const bool along_rows = hi::expr_uses_var(read.coordinates[0], nest_.row_loop);
    const int bytes = symbols_.unit_type(tensor).bytes();
    const Expr own = thread_number() * (32 / bytes);
    const Expr index =
        hi::substitute({{nest_.row_loop, along_rows ? own : 0}, {nest_.column_loop, own}}, read.coordinates[0]);
    const Expr wanted =
        own < (along_rows ? nest_.rows : nest_.columns) && index >= 0 && index < symbols_.shape(tensor)[0];
    sequence << when(wanted, prefetch_to_cache(symbols_.memory(tensor), symbols_.offset(tensor, {index}) * bytes));
  }
  return flatten_accesses(sequence.done(), symbols_, shared_);
}

Stmt Epilogue::store_tile() {
  const Store store = nest_.directives.store;
  return store == Store::Shared ? through_shared() : store == Store::Direct ? directly() : by_tma();
}

Stmt Epilogue::around(const Stmt& tiles) const {
  return boxes_ ? boxes_->around(hi::Block::make(tiles, boxes_->finish())) : tiles;
}

// Values are evaluated in batches, so that what they read is loaded together.
Stmt Epilogue::directly() {
  const int pairs = nest_.columns / 4;
  const int batch = std::gcd(pairs, 16);
  const Expr own = variable("pair");
  const bool along_rows = nest_.directives.stores_along_rows && fragments_.rows_are_paired();
  const auto [run, sums] = pair_in_fragment(variable("fragment"), variable("batch") * batch + own, along_rows);
  const Stmt body = hi::Block::make(repeat("pair", batch, evaluate(run, sums, own), kUnrolled),
                                    repeat("pair", batch, write(run, own), kUnrolled));
  return repeat("fragment", nest_.fragments(), repeat("batch", pairs / batch, with_values(2 * batch, body), kUnrolled),
                kUnrolled);
}

// Each part leaves its sums over the ring. Then each takes a share of the tile, adds the parts in order and writes.
Stmt Epilogue::through_shared() {
  constexpr int kWidth = 4;
  const bool along_rows = nest_.directives.stores_along_rows;
  const int floats = floats_of_product(nest_);
  Sequence sequence;
  sequence << sync_multipliers(nest_);
  const auto [pair, own_sums] =
      pair_in_fragment(variable("fragment"), variable("pair"), along_rows && fragments_.rows_are_paired());
  for (size_t i = 0; i < own_sums.size(); ++i) {
    const Expr first = static_cast<int>(i) * floats +
                       (along_rows ? pair.column * pitch(nest_) + pair.row : pair.row * pitch(nest_) + pair.column);
    const Stmt leave =
        store("ring", own_sums[i], hi::Ramp::make(first, pair.along_rows == along_rows ? 1 : pitch(nest_), 2), 2);
    sequence << repeat("fragment", nest_.fragments(), repeat("pair", nest_.columns / 4, leave, kUnrolled), kUnrolled);
  }
  // An ordered arrival would take a round trip to the L2 cache, for writes that never left this multiprocessor.
  const Stmt publish = ptx("fence.release.sync_restrict::shared::cta.cluster;");
  sequence << (nest_.parts > 1 ? hi::Block::make({publish, cluster_arrive(false), cluster_wait()})
                               : sync_multipliers(nest_));

  const int across = along_rows ? 1 : 0;
  const int lines = along_rows ? nest_.columns : nest_.rows;
  const int runs_in_line = (along_rows ? nest_.rows : nest_.columns) / kWidth;
  const int sharers = nest_.parts * nest_.threads();
  const int batch = std::clamp<int>((lines * runs_in_line + sharers - 1) / sharers, 1,
                                    std::max<int>(16 / nest_.parts / own_sums.size(), 1));
  const Expr count =
      sequence.let("runs", Halide::min(nest_.extents[across] - nest_.origin[across], lines) * runs_in_line);
  const Expr first = sequence.let("first", variable(nest_.part_loop) * nest_.threads() + thread_number());
  const Expr number = (variable("round") * batch + variable("own")) * sharers + first;
  const Expr valid = Halide::min(number, count - 1);
  const Expr line = quotient(valid, runs_in_line);
  const Expr start = remainder(valid, runs_in_line) * kWidth;
  const Run run{along_rows ? start : line, along_rows ? line : start, kWidth, along_rows};
  Sequence gather;
  std::vector<Expr> sums(own_sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const Expr index = static_cast<int>(i) * floats + line * pitch(nest_) + start;
    if (nest_.parts == 1) sums[i] = load(nest_.sum_type(), "ring", run_of(index, kWidth), kWidth);
    for (int part = 0; nest_.parts > 1 && part < nest_.parts; ++part) {
      const Expr address = peer_address(shared_address(index * 4), part * nest_.peers + variable(nest_.peer_loop));
      const Expr term = gather.let("term", ptx(Instruction::Value, nest_.sum_type(kWidth),
                                               "ld.shared::cluster.v4.b32 {$0, $1, $2, $3}, [$4];", {address}));
      sums[i] = part == 0 ? term : add_sums(sums[i], term);
    }
  }
  gather << evaluate(run, sums, variable("own"));
  const Stmt round =
      hi::Block::make(repeat("own", batch, gather.done(), kUnrolled),
                      repeat("own", batch, when(number < count, write(run, variable("own"))), kUnrolled));
  sequence << repeat("round", (count - first + (batch * sharers - 1)) / (batch * sharers),
                     with_values(batch * kWidth, round));
  return sequence.done();
}

Stmt Epilogue::by_tma() {
  const int pairs = boxes_->pairs();
  const int in_fragment = boxes_->count() / nest_.fragments();
  return boxes_->store_tile([&](const Expr& box) {
    const auto [run, sums] = pair_in_fragment(box / in_fragment, box % in_fragment * pairs + variable("pair"), false);
    const Expr values = load(nest_.writes[0].value.type(), values_of(0), run_of(0, 2 * pairs));
    return with_values(2 * pairs,
                       hi::Block::make(repeat("pair", pairs, evaluate(run, sums, variable("pair")), kUnrolled),
                                       boxes_->hold(box, values)));
  });
}

}  // namespace tilewright::tensorize
