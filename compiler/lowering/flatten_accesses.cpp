#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "compiler/lowering/calls.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::lowering {
namespace {

using Mode = planning::Store::Mode;

constexpr int kWidestStride = 4;

// The value that all lanes share, if they do.
Expr uniform(const Expr& expr) {
  if (expr.type().is_scalar()) return expr;
  const auto* broadcast = expr.as<hi::Broadcast>();
  return broadcast ? broadcast->value : Expr();
}

Expr widened(const Expr& expr, int lanes) {
  return expr.type().lanes() == lanes ? expr : hi::Broadcast::make(expr, lanes);
}

Expr or_zero(const Expr& condition, const Expr& value, const Expr& otherwise = {}) {
  return hi::Call::make(value.type(), hi::Call::if_then_else,
                        {condition, value, otherwise.defined() ? otherwise : hi::make_zero(value.type())},
                        hi::Call::PureIntrinsic);
}

class FlattenAccesses : public hi::IRMutator {
 public:
  FlattenAccesses(Symbols& symbols, SharedMemory& shared) : symbols_(symbols), shared_(shared) {}

 private:
  using IRMutator::visit;

  // Lanes that are neighbours in memory.
  struct Run {
    Expr index;
    Expr inside;    // Every lane is in range.
    bool is_whole;  // If not every lane, then none.
    int alignment;  // In units.
  };

  // Where all lanes lie in one row of a tensor.
  struct Row {
    std::vector<Expr> coordinates;
    int alignment;  // In units.
  };

  template <typename Let>
  auto visit_let(const Let* op) {
    const Expr value = mutate(op->value);
    const bool is_index = value.type() == Halide::Int(32);
    const hi::ScopedBinding binding(is_index, alignments_, op->name,
                                    is_index ? hi::modulus_remainder(value, alignments_) : hi::ModulusRemainder());
    const bool is_vector_index =
        value.type().is_vector() && value.type().element_of() == Halide::Int(32) && hi::is_pure(value);
    if (is_vector_index) vector_lets_.emplace_back(op->name, value);
    auto body = mutate(op->body);
    if (is_vector_index) vector_lets_.pop_back();
    return Let::make(op->name, value, body);
  }

  Expr visit(const hi::Let* op) override { return visit_let(op); }
  Stmt visit(const hi::LetStmt* op) override { return visit_let(op); }

  // The emitter unrolls, except where only an iteration's own number tells how its vectors are aligned.
  Stmt visit(const hi::For* op) override {
    const bool was_unaligned = std::exchange(is_unaligned_, false);
    Stmt result = IRMutator::visit(op);
    if (is_unaligned_ && op->for_type == hi::ForType::Unrolled) {
      is_unaligned_ = false;
      Sequence copies;
      for (int i = 0; i < *hi::as_const_int(op->extent) && !is_unaligned_; ++i)
        copies << mutate(hi::simplify(hi::substitute(op->name, op->min + i, op->body)));
      if (!is_unaligned_) result = copies.done();
    }
    is_unaligned_ = is_unaligned_ || was_unaligned;
    return result;
  }

  int divisor(const Expr& expr) const {
    constexpr int64_t kEnough = 256;
    const hi::ModulusRemainder known = hi::modulus_remainder(expr, alignments_);
    return std::gcd(std::gcd(known.modulus, known.remainder), kEnough);
  }

  std::string memory(int tensor) {
    const planning::Program& program = symbols_.program();
    const std::string name = symbols_.memory(tensor);
    if (program.is_shared(tensor)) {
      shared_.reserve(name, planning::Bounds(program).most(planning::bytes_of(program, program.owner(tensor))));
    }
    return name;
  }

  Expr inside(int tensor, const std::vector<Expr>& coordinates, int lanes) {
    const std::vector<Expr> shape = symbols_.shape(tensor);
    Expr condition = hi::const_true(lanes);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      condition = condition && coordinates[axis] >= 0 && coordinates[axis] < shape[axis];
    }
    return condition;
  }

  std::optional<Row> common_row(int tensor, const std::vector<Expr>& coordinates) {
    if (coordinates.empty() || !symbols_.program().is_dense(tensor)) return std::nullopt;
    Row row{{}, kVectorBytes / symbols_.unit_type(tensor).bytes()};
    for (size_t axis = 0; axis + 1 < coordinates.size(); ++axis) {
      if (!row.coordinates.emplace_back(uniform(coordinates[axis])).defined()) return std::nullopt;
      int step = std::gcd(row.alignment, divisor(row.coordinates.back()));
      for (const Expr& factor : symbols_.stride_factors(tensor, axis))
        step = std::gcd(row.alignment, step * divisor(factor));
      row.alignment = step;
    }
    row.alignment = std::gcd(row.alignment, symbols_.gap_multiple(tensor));
    return row;
  }

  // The first lane, and each lane's distance from it, where those are constants.
  std::optional<std::pair<Expr, std::vector<int>>> pattern_of(Expr coordinate, int lanes) const {
    for (auto let = vector_lets_.rbegin(); let != vector_lets_.rend(); ++let)
      coordinate = hi::substitute(let->first, let->second, coordinate);
    const auto* ramp = coordinate.as<hi::Ramp>();
    if (!ramp && !hi::is_pure(coordinate)) return std::nullopt;
    const Expr first = ramp ? ramp->base : hi::simplify(hi::extract_lane(coordinate, 0));
    std::vector<int> distances;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto distance =
          hi::as_const_int(hi::simplify(ramp ? ramp->stride * lane : hi::extract_lane(coordinate, lane) - first));
      if (!distance || std::abs(*distance) > int64_t{kWidestStride} * lanes) return std::nullopt;
      distances.push_back(*distance);
    }
    return std::pair(first, distances);
  }

  // Lanes that are shifted, strided or repeated, as in a stencil, are picked from the aligned vectors around them.
  // Neighbouring reads then share those loads.
  Expr pick_from_vectors(int tensor, Type unit, const std::vector<Expr>& coordinates, int lanes) {
    if (lanes == 1 || symbols_.program().target.is_host()) return {};
    const auto row = common_row(tensor, coordinates);
    auto pattern = row ? pattern_of(coordinates.back(), lanes) : std::nullopt;
    if (!pattern) return {};
    auto& [base, picks] = *pattern;
    const auto [lowest, highest] = std::ranges::minmax(picks);
    const hi::ModulusRemainder known = hi::modulus_remainder(base, alignments_);
    const int widest = std::min<int>(row->alignment, std::bit_ceil<unsigned>(highest - lowest + 1));
    const int width = std::gcd(widest, known.modulus);
    is_unaligned_ = is_unaligned_ || width < widest;
    const int shift = hi::mod_imp<int64_t>(known.remainder, width);
    const int start = hi::div_imp(shift + lowest, width) * width;
    const bool is_run = coordinates.back().as<hi::Ramp>() && picks[1] == 1 && shift == 0;
    if (is_run || (shift + highest - start) / width + 1 >= std::min(lanes, highest - lowest + 1)) return {};
    std::vector<Expr> vectors;
    for (int first = start; first <= shift + highest; first += width) {
      std::vector<Expr> at;
      for (const Expr& coordinate : row->coordinates) at.push_back(widened(coordinate, width));
      at.push_back(run_of(base + (first - shift), width));
      vectors.push_back(read(tensor, unit, at, width));
    }
    for (int& pick : picks) pick += shift - start;
    return hi::Call::make(unit.with_lanes(lanes), kPickLanes,
                          planning::joined(vectors, std::vector<Expr>(picks.begin(), picks.end())),
                          hi::Call::PureExtern);
  }

  std::optional<Run> as_run(int tensor, const std::vector<Expr>& coordinates, int lanes) {
    const auto row = common_row(tensor, coordinates);
    const auto* ramp = row ? coordinates.back().as<hi::Ramp>() : nullptr;
    if (!ramp || !hi::is_const_one(ramp->stride)) return std::nullopt;
    int alignment = std::gcd(divisor(ramp->base), row->alignment);
    const std::vector<Expr> first = planning::joined(row->coordinates, {ramp->base});
    const Expr length = symbols_.shape(tensor).back();
    const auto holds_whole_runs = [&](const Expr& units) {
      return divisor(ramp->base) % lanes == 0 && divisor(units) % lanes == 0;
    };
    bool is_whole = holds_whole_runs(length);
    // A CPU's vectors need no alignment.
    if (symbols_.program().target.is_host()) alignment = 1;
    if (alignment > 1) symbols_.rely_on_alignment(tensor, alignment);
    Expr all_inside = inside(tensor, first, 1) && (is_whole ? hi::const_true() : ramp->base < length - (lanes - 1));
    if (const ir::Expr merged = planning::merged_row_length(symbols_.program(), tensor)) {
      const Expr units = symbols_.extent(merged);
      if (!holds_whole_runs(units)) all_inside = all_inside && remainder(ramp->base, max(units, 1)) <= units - lanes;
      is_whole = is_whole && holds_whole_runs(units);
    }
    return Run{run_of(symbols_.offset(tensor, first), lanes), all_inside, is_whole, alignment};
  }

  Expr visit(const hi::Call* op) override {
    if (op->name == kFastPath) {
      const Expr holds = mutate(op->args[0]);
      return or_zero(holds.type().is_scalar() ? holds : hi::VectorReduce::make(hi::VectorReduce::And, holds, 1),
                     mutate(op->args[1]), mutate(op->args[2]));
    }
    const auto access = as_read(op);
    if (!access) return IRMutator::visit(op);
    const int tensor = symbols_.tensor_named(access->tensor);
    const int lanes = op->type.lanes();
    // Each coordinate is used twice, so one that reads memory itself gets a name.
    std::vector<std::pair<std::string, Expr>> lets;
    std::vector<Expr> coordinates;
    for (const Expr& coordinate : access->coordinates) coordinates.push_back(named(mutate(coordinate), lets));
    Expr value = read(tensor, op->type.element_of(), coordinates, lanes);
    for (auto let = lets.rbegin(); let != lets.rend(); ++let) value = hi::Let::make(let->first, let->second, value);
    return value;
  }

  Expr named(const Expr& expr, std::vector<std::pair<std::string, Expr>>& lets) {
    if (hi::is_pure(expr)) return expr;
    if (const auto* all = expr.as<hi::Broadcast>()) return hi::Broadcast::make(named(all->value, lets), all->lanes);
    if (const auto* ramp = expr.as<hi::Ramp>()) {
      return hi::Ramp::make(named(ramp->base, lets), named(ramp->stride, lets), ramp->lanes);
    }
    return variable(lets.emplace_back(hi::unique_name('c'), expr).first, expr.type());
  }

  Expr gather(int tensor, Type unit, const std::vector<Expr>& coordinates, int lanes) {
    const Expr wanted = inside(tensor, coordinates, lanes);
    const Expr offset = symbols_.offset(tensor, coordinates);
    if (lanes == 1 || !symbols_.program().target.is_host()) return or_zero(wanted, load(unit, memory(tensor), offset));
    // A CPU would branch for each lane. Those out of range read the first element instead, where there is one.
    const Expr has_elements = inside(tensor, std::vector<Expr>(coordinates.size(), 0), 1);
    const Expr value = load(unit, memory(tensor), Halide::select(wanted, offset, hi::make_zero(offset.type())));
    return or_zero(has_elements, Halide::select(wanted, value, hi::make_zero(value.type())));
  }

  Expr read(int tensor, Type unit, const std::vector<Expr>& coordinates, int lanes) {
    if (lanes > 1 && std::ranges::all_of(coordinates, [](const Expr& c) { return uniform(c).defined(); })) {
      std::vector<Expr> scalars;
      std::ranges::transform(coordinates, std::back_inserter(scalars), uniform);
      return widened(read(tensor, unit, scalars, 1), lanes);
    }
    if (Expr picked = pick_from_vectors(tensor, unit, coordinates, lanes); picked.defined()) return picked;
    const Expr by_lane = gather(tensor, unit, coordinates, lanes);
    const auto run = as_run(tensor, coordinates, lanes);
    if (!run) return by_lane;
    return or_zero(run->inside, load(unit, memory(tensor), run->index, run->alignment),
                   run->is_whole ? Expr() : by_lane);
  }

  Stmt visit(const hi::Evaluate* op) override {
    const hi::Call* stores = as_stores(op->value);
    if (!stores) return IRMutator::visit(op);
    Sequence sequence;
    std::vector<Access> writes;
    for (const Expr& argument : std::span(stores->args).subspan(1)) {
      if (is_barrier(argument)) return hi::Evaluate::make(argument);
      // A write that is the same for every lane is not widened.
      Access& write = writes.emplace_back(*as_write(argument.as<hi::Broadcast>() ? uniform(argument) : argument));
      std::vector<std::pair<std::string, Expr>> lets;
      write.guard = named(mutate(write.guard), lets);
      for (Expr& coordinate : write.coordinates) coordinate = named(mutate(coordinate), lets);
      for (const auto& [name, value] : lets) sequence.let_exactly(name, value);
      write.value = sequence.let("stored", mutate(write.value));
    }
    for (const Access& access : writes) sequence << (access.mode == Mode::Set ? write(access) : update(access));
    return hi::ProducerConsumer::make_produce(kStoresMarker, sequence.done());
  }

  Stmt write(const Access& access) {
    const int tensor = symbols_.tensor_named(access.tensor);
    const int lanes = access.value.type().lanes();
    const Expr index = widened(symbols_.offset(tensor, access.coordinates), lanes);
    const Expr allowed = access.guard && inside(tensor, access.coordinates, lanes);
    if (lanes == 1) return when(allowed, store(memory(tensor), access.value, index));
    Stmt by_lane = hi::Store::make(memory(tensor), access.value, index, {}, allowed, {});
    const auto run = as_run(tensor, access.coordinates, lanes);
    if (!run) return by_lane;
    return whole_or_by_lane(access, *run, store(memory(tensor), access.value, run->index, run->alignment), by_lane);
  }

  static Stmt whole_or_by_lane(const Access& access, const Run& run, const Stmt& whole, const Stmt& by_lane) {
    if (const Expr guard = uniform(access.guard); guard.defined()) {
      return when(guard && run.inside, whole, run.is_whole ? Stmt() : by_lane);
    }
    return when(hi::VectorReduce::make(hi::VectorReduce::And, access.guard, 1) && run.inside, whole, by_lane);
  }

  Stmt update(const Access& access) {
    const int tensor = symbols_.tensor_named(access.tensor);
    const int lanes = access.value.type().lanes();
    const auto lane_of = [&](const Expr& expr, int lane) { return lanes == 1 ? expr : hi::extract_lane(expr, lane); };
    Sequence sequence;
    for (int lane = 0; lane < lanes; ++lane) {
      std::vector<Expr> coordinates;
      for (const Expr& coordinate : access.coordinates) coordinates.push_back(lane_of(coordinate, lane));
      sequence << when(lane_of(access.guard, lane) && inside(tensor, coordinates, 1),
                       atomic(access.mode, tensor, symbols_.offset(tensor, coordinates), lane_of(access.value, lane)));
    }
    return in_vectors(access, tensor, sequence.done());
  }

  // Hopper adds two or four neighbouring floats in one instruction.
  Stmt in_vectors(const Access& access, int tensor, const Stmt& by_lane) {
    const planning::Program& program = symbols_.program();
    const int lanes = access.value.type().lanes();
    if (lanes == 1 || access.mode != Mode::AtomicAdd || access.value.type().element_of() != Halide::Float(32) ||
        program.target.is_host() || program.target.capability < 90 || program.is_shared(tensor)) {
      return by_lane;
    }
    const auto run = as_run(tensor, access.coordinates, lanes);
    const int width = run ? std::gcd(lanes, run->alignment) : 1;
    if (width == 1) return by_lane;
    Sequence whole;
    for (int lane = 0; lane < lanes; lane += width) {
      whole << ptx(fmt::format("red.global.add.v{}.f32 [$0], {};", width, operand_list(1, width)),
                   {variable(memory(tensor), Halide::Int(64)) + hi::extract_lane(run->index, lane) * 4,
                    hi::Shuffle::make_slice(access.value, lane, 1, width)});
    }
    return whole_or_by_lane(access, *run, whole.done(), by_lane);
  }

  Stmt atomic(Mode mode, int tensor, const Expr& index, const Expr& value) {
    const Type type = value.type();
    if (mode == Mode::AtomicMax && type.is_float())
      return atomic(mode, tensor, index, Halide::reinterpret(Halide::Int(type.bits()), value));
    const std::string name = memory(tensor);
    if (symbols_.program().target.is_host()) {
      const Expr old = load(type, name, index);
      return hi::Atomic::make(name, "",
                              store(name, mode == Mode::AtomicAdd ? old + value : Halide::max(old, value), index));
    }
    const char kind = type.is_float() ? 'f' : mode == Mode::AtomicAdd ? 'u' : 's';
    const bool is_shared = shared_.offsets.contains(name);
    return ptx(fmt::format("red.{}.{}.{}{} [$0], $1;", is_shared ? "shared" : "global",
                           mode == Mode::AtomicAdd ? "add" : "max", kind, type.bits()),
               {(is_shared ? shared_address(shared_.offsets.at(name)) : variable(name, Halide::Int(64))) +
                    index * type.bytes(),
                value});
  }

  Symbols& symbols_;
  SharedMemory& shared_;
  hi::Scope<hi::ModulusRemainder> alignments_;
  std::vector<std::pair<std::string, Expr>> vector_lets_;
  bool is_unaligned_ = false;  // Some vector was read whose place within an aligned one is unknown.
};

}  // namespace

Stmt flatten_accesses(const Stmt& s, Symbols& symbols, SharedMemory& shared) {
  return FlattenAccesses(symbols, shared).mutate(s);
}

}  // namespace tilewright::lowering
