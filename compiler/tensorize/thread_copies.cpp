#include "compiler/tensorize/thread_copies.h"

#include "compiler/lowering/values.h"

namespace tilewright::tensorize {
namespace {

constexpr const char* kPieces = "pieces";

// A sum's terms that depend on the line, and the others.
struct Terms {
  Expr of_line = 0;
  Expr others = 0;

  void add(const Expr& expr, int factor) {
    const auto* sum = expr.as<hi::Add>();
    const auto* difference = expr.as<hi::Sub>();
    const auto* product = expr.as<hi::Mul>();
    if (!hi::expr_uses_var(expr, kRow)) {
      others += expr * factor;
    } else if (sum || difference) {
      add(sum ? sum->a : difference->a, factor);
      add(sum ? sum->b : difference->b, sum ? factor : -factor);
    } else if (product && hi::as_const_int(product->b)) {
      add(product->a, factor * static_cast<int>(*hi::as_const_int(product->b)));
    } else {
      of_line += expr * factor;
    }
  }
};

// Where a read lies. A thread has several lines and few columns, and only one of the two moves from slice to slice. So
// each part of the address is a value of its own, which LLVM finds once and keeps out of the loop if it can.
struct ReadPlace {
  ReadPlace(const Access& read, Symbols& symbols) : tensor(symbols.tensor_named(read.tensor)) {
    const std::vector<Expr> shape = symbols.shape(tensor);
    std::vector<Expr> of_line;
    std::vector<Expr> others;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Terms terms;
      terms.add(read.coordinates[axis], 1);
      of_line.push_back(terms.of_line);
      others.push_back(terms.others);
      is_inside = is_inside && Halide::cast<uint32_t>(terms.of_line) + Halide::cast<uint32_t>(terms.others) <
                                   Halide::cast<uint32_t>(shape[axis]);
    }
    // Along merged axes with gaps, offsets do not add up.
    const planning::Program& program = symbols.program();
    const bool adds = !program.is_strided(tensor) || program.owner(tensor) == tensor;
    line_offset = symbols.offset(tensor, adds ? of_line : read.coordinates);
    other_offset = adds ? symbols.offset(tensor, others) : hi::make_zero(line_offset.type());
  }

  int tensor;
  Expr is_inside = hi::const_true();
  Expr line_offset;
  Expr other_offset;
};

class LoadByPlaces : public hi::IRGraphMutator {
 public:
  explicit LoadByPlaces(Symbols& symbols) : symbols_(symbols) {}

 private:
  using IRGraphMutator::visit;

  Expr visit(const hi::Call* op) override {
    Expr mutated = IRGraphMutator::visit(op);
    const auto read = as_read(mutated);
    if (!read) return mutated;
    const ReadPlace place(*read, symbols_);
    const Expr value = load(op->type, symbols_.memory(place.tensor), place.line_offset + place.other_offset);
    return hi::Call::make(op->type, hi::Call::if_then_else, {place.is_inside, value, hi::make_zero(op->type)},
                          hi::Call::PureIntrinsic);
  }

  Symbols& symbols_;
};

// Replaces the reads that depend on nothing but the line and the task.
class TakeLineReads : public hi::IRGraphMutator {
 public:
  TakeLineReads(std::string slice, std::function<Expr(const Expr&)> replace)
      : slice_(std::move(slice)), replace_(std::move(replace)) {}

 private:
  using IRGraphMutator::visit;

  Expr visit(const hi::Call* op) override {
    const Expr call = op;
    const bool is_taken = as_read(call) && !hi::expr_uses_var(call, slice_) && !hi::expr_uses_var(call, kColumn);
    return is_taken ? replace_(call) : IRGraphMutator::visit(op);
  }

  std::string slice_;
  std::function<Expr(const Expr&)> replace_;
};

// Each thread takes pieces of lines: in each turn those of one column, and in each round one of them.
class ThreadFill {
 public:
  ThreadFill(const SharedTile& tile, Expr slot, Expr thread, int threads, Symbols& symbols)
      : tile_(tile),
        slot_(std::move(slot)),
        thread_(std::move(thread)),
        symbols_(symbols),
        is_scalar_(tile.load.route == TileLoad::Elements && tile.load.width == 1),
        piece_(is_scalar_ ? kVectorBytes / unit_bytes(tile.type) : tile.load.width),
        along_(std::min(is_scalar_ ? kWarpsInGroup : kWidestSwizzle / kVectorBytes, tile.line_bytes() / piece_bytes())),
        lines_(threads / along_) {}

  Stmt build() const {
    Sequence turn;
    // Scalar reads are coalesced across lines, and runs along them.
    const Expr own = is_scalar_ ? quotient(thread_, lines_) : remainder(thread_, along_);
    turn.let_exactly("piece", variable("turn") * along_ + own);
    turn.let_exactly("first_line", first_line());
    // The swizzle repeats after eight lines, so it is the same in every round.
    turn.let_exactly("first_byte", tile_.byte(slot_, variable("first_line"), variable("piece") * piece_bytes()));
    turn << (tile_.load.route == TileLoad::Vectors ? copies() : computations());
    return repeat("turn", tile_.length / (along_ * piece_), turn.done(),
                  is_scalar_ ? hi::ForType::Serial : hi::ForType::Unrolled);
  }

  // Keeps each such read of the element's place in registers, one for each round.
  Stmt with_line_reads(Expr& element, const std::string& slice, const std::function<Stmt()>& loop) const {
    std::map<Expr, std::string, hi::IRDeepCompare> names;
    TakeLineReads take(slice, [&](const Expr& read) {
      const std::string fresh = tile_.name + ".line." + std::to_string(names.size());
      return load(read.type(), names.emplace(read, fresh).first->second,
                  (variable(kRow) - variable("first_line")) / lines_);
    });
    Access read = *as_read(element);
    for (Expr& coordinate : read.coordinates) coordinate = take.mutate(hi::substitute_in_all_lets(coordinate));
    if (names.empty()) return loop();
    element = read_call(read.tensor, element.type(), read.coordinates, false);
    Sequence reads;
    reads.let_exactly("first_line", first_line());
    for (const auto& [value, name] : names)
      reads << repeat("round", rounds(), store(name, at(value, 0), variable("round")), hi::ForType::Unrolled);
    Stmt all = hi::Block::make(reads.done(), loop());
    for (const auto& [value, name] : names) all = in_registers(name, value.type(), rounds(), all);
    return all;
  }

 private:
  Expr first_line() const { return is_scalar_ ? remainder(thread_, lines_) : quotient(thread_, along_); }
  int piece_bytes() const { return piece_ * unit_bytes(tile_.type); }
  int rounds() const { return (tile_.lines + lines_ - 1) / lines_; }
  Expr line() const { return variable("first_line") + variable("round") * lines_; }
  Expr byte() const { return variable("first_byte") + variable("round") * (lines_ * tile_.line_bytes()); }

  Stmt in_rounds(const Stmt& body) const {
    const Expr exists = tile_.lines % lines_ == 0 ? hi::const_true() : line() < tile_.lines;
    return repeat("round", rounds(), when(exists, body), hi::ForType::Unrolled);
  }

  Expr at(const Expr& expr, const Expr& element) const {
    return shared_once(
        hi::graph_substitute(kColumn, variable("piece") * piece_ + element, hi::graph_substitute(kRow, line(), expr)));
  }

  Stmt copies() const {
    Access read = *as_read(tile_.element);
    const Expr guard = hi::simplify(read.coordinates.back() != 0);
    read.coordinates.pop_back();
    const ReadPlace place(read, symbols_);
    symbols_.rely_on_alignment(place.tensor, piece_);
    const int unit = unit_bytes(tile_.type);
    const Expr from =
        variable(symbols_.memory(place.tensor), Halide::Int(64)) + place.line_offset * unit + place.other_offset * unit;
    const Expr length = Halide::select(place.is_inside && guard, piece_bytes(), 0);
    return in_rounds(
        isa::copy_async(shared_address(byte()), at(from, 0), at(length, 0), piece_bytes(), tile_.load.overlaps));
  }

  // All loads of a turn come before its stores, so that they are under way together.
  Stmt computations() const {
    constexpr int kWords = kVectorBytes / 4;
    const Type unit = tile_.element.type();
    const Expr element = variable("element");
    const Expr first = variable("round") * piece_;
    const Expr value = is_scalar_ ? LoadByPlaces(symbols_).mutate(tile_.element) : tile_.element;
    Stmt compute = repeat("element", piece_, store(kPieces, at(value, element), first + element),
                          is_scalar_ ? hi::ForType::Unrolled : hi::ForType::Vectorized);
    if (!is_scalar_) compute = hi::simplify(hi::vectorize_loops(hi::simplify(compute), {}));
    const Expr words = Halide::reinterpret(Halide::UInt(32, kWords), load(unit, kPieces, run_of(first, piece_)));
    const Stmt write = store(kRings, words, run_of(quotient(byte(), 4), kWords), kWords);
    return in_registers(kPieces, unit, rounds() * piece_,
                        hi::Block::make(repeat("round", rounds(), compute, hi::ForType::Unrolled), in_rounds(write)));
  }

  const SharedTile& tile_;
  Expr slot_;
  Expr thread_;
  Symbols& symbols_;
  bool is_scalar_;
  int piece_;  // In elements.
  int along_;  // The threads that share a line,
  int lines_;  // and the lines of one round.
};

}  // namespace

Stmt fill_by_threads(const SharedTile& tile, const Expr& slot, const Expr& thread, int threads, Symbols& symbols) {
  return ThreadFill(tile, slot, thread, threads, symbols).build();
}

Stmt with_line_reads_before(SharedTile& tile, const std::string& slice, const Expr& thread, int threads,
                            Symbols& symbols, const std::function<Stmt()>& loop) {
  if (tile.load.route != TileLoad::Vectors) return loop();
  return ThreadFill(tile, Expr(), thread, threads, symbols).with_line_reads(tile.element, slice, loop);
}

}  // namespace tilewright::tensorize
