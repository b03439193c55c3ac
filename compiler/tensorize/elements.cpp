#include "compiler/tensorize/elements.h"

#include "compiler/lowering/values.h"

namespace tilewright::tensorize {
namespace {

constexpr const char* kOwnRow = "own_row";
constexpr const char* kDistance = "distance";

std::string input_of(const std::string& tile) { return "input." + tile; }
std::string result_of(const std::string& tile) { return "result." + tile; }

class ReadInputs : public hi::IRMutator {
  using IRMutator::visit;

  Expr visit(const hi::Call* op) override {
    const auto tile = tile_called(op);
    return tile ? load(op->type, input_of(*tile), Elements::element()) : IRMutator::visit(op);
  }
};

// Compares a column with a limit as the distances of both from the thread's first column. The one is then a constant,
// and the other is the same for a whole row; the columns themselves would take a register each.
class CompareDistances : public hi::IRMutator {
 public:
  explicit CompareDistances(Expr first_column) : first_column_(std::move(first_column)) {}

 private:
  using IRMutator::visit;

  Expr visit(const hi::LT* op) override { return compared(op, op->a, op->b); }
  Expr visit(const hi::LE* op) override { return compared(op, op->a, op->b + 1); }

  Expr compared(const Expr& original, const Expr& low, const Expr& high) const {
    if (low.type() != Halide::Int(32) || !hi::expr_uses_var(original, kColumn)) return original;
    for (const int sign : {1, -1}) {
      const Expr limit = hi::simplify((high - low) * sign + variable(kColumn));
      if (hi::expr_uses_var(limit, kColumn)) continue;
      const Expr distance = ptx(Instruction::Pure, limit.type(), "sub.s32 $0, $1, $2;", {limit, first_column_});
      return sign > 0 ? variable(kDistance) < distance : distance < variable(kDistance);
    }
    return original;
  }

  Expr first_column_;
};

}  // namespace

Stmt Elements::at(const Place& place, const Stmt& body) const {
  const Run& run = place.run;
  // Halide sees that the run is aligned only if its start is written as a multiple.
  Sequence sequence;
  const Expr start =
      sequence.let("run", quotient(run.along_rows ? run.row : run.column, run.width)) * run.width + element();
  const Expr across = sequence.let("across", run.along_rows ? run.column : run.row);
  Stmt s = hi::substitute({{kRow, run.along_rows ? start : across}, {kColumn, run.along_rows ? across : start}},
                          ReadInputs().mutate(body));
  s = repeat(kElement, run.width, s, run.width > 1 ? hi::ForType::Vectorized : hi::ForType::Serial);
  s = hi::simplify(hi::vectorize_loops(hi::simplify(s), {}));
  s = (sequence << hi::simplify(flatten_accesses(s, symbols_, shared_))).done();
  for (const auto& [tile, values] : place.inputs) {
    s = in_registers(input_of(tile), values.type().element_of(), run.width,
                     hi::Block::make(store(input_of(tile), values, run_of(0, run.width)), s));
  }
  return s;
}

Elements::Inputs Elements::inputs_of(const std::vector<Expr>& values, const Run& run, const Expr& fragment,
                                     const Expr& lower, const Expr& index) const {
  Inputs inputs;
  for (const Expr& call : tile_calls(values)) {
    const std::string name = *tile_called(call);
    const Type type = call.type();
    if (const SharedTile* vector = program_.find_shared(name)) {
      const Expr first = quotient(vector->byte(slot_of(*vector), 0, 0), type.bytes()) + run.column;
      inputs[name] = load(type, kRings, run_of(first, run.width), run.width);
    } else if (const RegisterTile& tile = program_.registers.at(name); tile.columns > 0) {
      inputs[name] = load(type, name, tile.is_of_one_fragment ? index : fragment * (tile.columns / 2) + index);
    } else {
      const Expr own = load(type, name, fragment * 2 + lower);
      inputs[name] = run.width == 1 ? own : hi::Broadcast::make(own, run.width);
    }
  }
  return inputs;
}

Elements::Place Elements::pair(const Expr& fragment, const Expr& pair, bool along_rows,
                               const std::vector<Expr>& values) const {
  const Expr column = fragments_.column(pair / 2);
  const Run run = along_rows ? Run{fragments_.row(fragment, 0, pair / 2), column + pair % 2, 2, true}
                             : Run{fragments_.row(fragment, pair % 2, pair / 2), column, 2, false};
  const Expr first = pair / 2 * 4 + pair % 2 * (along_rows ? 1 : 2);
  return {run, inputs_of(values, run, fragment, pair % 2, hi::Ramp::make(first, along_rows ? 2 : 1, 2))};
}

Elements::Place Elements::row(const Expr& number, const std::vector<Expr>& values) const {
  const Run run{fragments_.row(number / 2, number % 2), 0, 1, false};
  return {run, inputs_of(values, run, number / 2, number % 2, 0)};
}

Stmt Elements::for_rows(const Stmt& body) const { return repeat(kOwnRow, 2 * program_.fragments(), body, kUnrolled); }

Stmt Elements::assign(const Place& place, const std::vector<std::string>& targets, const std::vector<Expr>& values,
                      const Expr& first) const {
  const int width = place.run.width;
  Sequence evaluate;
  Sequence keep;
  for (size_t i = 0; i < targets.size(); ++i) {
    evaluate << store(result_of(targets[i]), values[i], element());
    const Expr result = load(values[i].type(), result_of(targets[i]), run_of(0, width));
    keep << (result.type().bits() == 16 ? store(targets[i], Halide::reinterpret(Halide::UInt(32), result), first / 2)
                                        : store(targets[i], result, run_of(first, width)));
  }
  Stmt s = hi::Block::make(at(place, evaluate.done()), keep.done());
  for (size_t i = 0; i < targets.size(); ++i) s = in_registers(result_of(targets[i]), values[i].type(), width, s);
  return s;
}

Stmt Elements::map_all(const std::vector<std::string>& targets, const std::vector<Expr>& values, int only) const {
  if (tile_called(values[0]) == targets[0]) return hi::Evaluate::make(0);
  const int columns = program_.registers.at(targets[0]).columns;
  if (columns == 0) return for_rows(assign(row(variable(kOwnRow), values), targets, values, variable(kOwnRow)));
  const Expr fragment = only == kAllFragments ? variable("fragment") : only;
  const Expr own = variable("pair");
  std::vector<Expr> quicker;
  for (const Expr& value : values) {
    quicker.push_back(
        hi::substitute(kDistance, own / 2 * 8 + element(), CompareDistances(fragments_.first_column()).mutate(value)));
  }
  const Stmt body = assign(pair(fragment, own, false, values), targets, quicker, fragment * (columns / 2) + own * 2);
  const Stmt pairs = repeat("pair", columns / 4, body, kUnrolled);
  return only == kAllFragments ? repeat("fragment", program_.fragments(), pairs, kUnrolled) : pairs;
}

// A warp takes the fast path for its whole tile or not at all.
Stmt Elements::map_either(const std::string& target, const hi::Call& paths) const {
  const auto path = [&](int which) { return map_all({target}, {shared_once(paths.args[which])}); };
  const Expr condition = shared_once(paths.args[0]);
  if (tile_calls({condition}).empty() && !hi::expr_uses_var(condition, kRow)) return when(condition, path(1), path(2));
  const Expr holds = load(Halide::Bool(), "holds", 0);
  Sequence sequence;
  sequence << store("holds", hi::const_true(), 0)
           << for_rows(at(row(variable(kOwnRow), {condition}), store("holds", holds && condition, 0)))
           << when(isa::in_all_lanes(holds), path(1), path(2));
  return in_registers("holds", Halide::Bool(), 1, sequence.done());
}

Stmt Elements::map(const Map& op) const {
  if (!op.values[0].defined() || std::ranges::all_of(op.values, hi::is_const_zero)) {
    Sequence sequence;
    for (const std::string& target : op.targets) {
      const Type all = fragments_.all_of(target).type();
      sequence << fragments_.set_all(target, op.values[0].defined() ? hi::make_zero(all) : isa::arbitrary(all));
    }
    return sequence.done();
  }
  const Expr value = hi::substitute_in_all_lets(op.values[0]);
  const auto* call = value.as<hi::Call>();
  return call && call->name == kFastPath ? map_either(op.targets[0], *call)
                                         : map_all(op.targets, op.values, op.fragment);
}

Stmt Elements::reduce(const Reduce& op) const {
  const Expr fragment = variable("fragment");
  const Expr index = variable("index");
  const Expr lower = index / 2 % 2;
  const Run run{fragments_.row(fragment, lower), fragments_.column(index / 4) + index % 2, 1, false};
  const Place place{run, inputs_of(op.updates, run, fragment, lower, index)};
  const Stmt body = assign(place, op.targets, op.updates, fragment * 2 + lower);
  return repeat("fragment", program_.fragments(), repeat("index", op.columns / 2, body, kUnrolled), kUnrolled);
}

Stmt Elements::combine(const Combine& op) const {
  Sequence sequence;
  Accumulator::State state;
  for (const std::string& target : op.targets)
    state.push_back(sequence.let("own", load(program_.registers.at(target).type, target, variable(kOwnRow))));
  for (int distance : {1, 2}) {
    Accumulator::State theirs;
    for (const Expr& own : state) theirs.push_back(sequence.let("theirs", shuffle_xor(own, distance)));
    state = op.accumulator.combine(state, theirs);
    for (Expr& merged : state) merged = sequence.let("merged", merged);
  }
  for (size_t i = 0; i < state.size(); ++i) sequence << store(op.targets[i], state[i], variable(kOwnRow));
  return for_rows(sequence.done());
}

}  // namespace tilewright::tensorize
