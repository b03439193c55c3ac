// For each run of k, and each fragment of rows in turn:
//   partial = rows x columns;  sums += partial * scales
// So only one fragment's partial sums take registers. Another warpgroup has the tensor cores during the additions.
#include "compiler/ir/narrow_floats.h"
#include "compiler/lowering/values.h"
#include "compiler/tensorize/fragments.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

using hi::Call;

constexpr const char* kPartial = "partial";
constexpr int kWideRun = 96;
constexpr int kLongLoop = 8;
constexpr int kThreadsOfRow = 4;

// Of an operand that is `tile * scale`.
Expr scale_of(const Mma::Operand& operand) {
  const Call* product = Call::as_intrinsic(operand.value, {Call::strict_mul});
  return product ? product->args[1] : Expr();
}

class ReplaceReads : public hi::IRGraphMutator {
 public:
  explicit ReplaceReads(std::function<Expr(const Expr&)> replace) : replace_(std::move(replace)) {}

 private:
  using IRGraphMutator::visit;

  Expr visit(const Call* op) override { return as_read(op) ? replace_(op) : IRGraphMutator::visit(op); }

  std::function<Expr(const Expr&)> replace_;
};

class Promoter {
 public:
  Promoter(TileProgram& program, Loop& loop, const Mma& whole)
      : program_(program), loop_(loop), whole_(whole), columns_(program.registers.at(whole.products[0].sums).columns) {}

  Operations promote() {
    program_.registers[kPartial] = {Halide::Float(32), columns_, true};
    loop_.before.emplace_back(Map{{kPartial}, {Expr()}});
    for (int first = 0, length = 0; first < whole_.depth; first += length) {
      length = program_.fragment_depth();
      while ((first + length) % kLongestFp8Sum != 0 && has_same_scales(first, first + length))
        length += program_.fragment_depth();
      for (const Mma::Product& product : whole_.products) add_run(product, first, length);
    }
    return planning::joined(planning::joined(scales_, next_reads_), runs_);
  }

 private:
  // Its dependence on the row or the column is gone where the tile lies within one block.
  Expr scale_at(const Mma::Operand& operand, int depth) const {
    const Expr scale = scale_of(operand);
    if (!scale.defined()) return {};
    hi::Scope<hi::Interval> places;
    places.push(kRow, {0, program_.rows - 1});
    places.push(kColumn, {0, columns_ - 1});
    return hi::substitute_in_all_lets(hi::simplify(hi::substitute(kDepth, depth, scale), true, places));
  }

  bool has_same_scales(int depth, int other) const {
    return std::ranges::all_of(whole_.products, [&](const Mma::Product& product) {
      return hi::equal(scale_at(product.rows, depth), scale_at(product.rows, other)) &&
             hi::equal(scale_at(product.columns, depth), scale_at(product.columns, other));
    });
  }

  // Given fresh registers, the assembler starts a run early, and wide ones then spill. Given the last run's, ptxas 13.0
  // may move that run's additions behind this one, where the same sums are added to again in straight code. So only
  // wide runs reuse them, and only where each is a whole slice of a loop that stays a loop.
  bool reuses_registers(int length) const {
    return columns_ >= kWideRun && length == whole_.depth &&
           hi::as_const_int(loop_.count).value_or(kLongLoop) >= kLongLoop;
  }

  void add_run(const Mma::Product& product, int first, int length) {
    Expr of_rows = scale_at(product.rows, first);
    Expr of_columns = scale_at(product.columns, first);
    if (of_columns.defined() && !hi::expr_uses_var(of_columns, kColumn)) {
      of_rows = of_rows.defined() ? math_.binary(ir::Op::Mul, of_rows, of_columns) : of_columns;
      of_columns = {};
    }
    const Expr sums = tile_call(product.sums, Halide::Float(32));
    Expr term = tile_call(kPartial, Halide::Float(32));
    for (const Expr& scale : {of_columns, of_rows}) {
      if (scale.defined()) term = math_.binary(ir::Op::Mul, term, scale_tile(scale));
    }
    Mma::Product unscaled = product;
    unscaled.sums = kPartial;
    for (Mma::Operand* operand : {&unscaled.rows, &unscaled.columns})
      operand->value = tile_calls({operand->value}).at(0);
    for (int fragment = 0; fragment < program_.fragments(); ++fragment) {
      if (!reuses_registers(length)) runs_.emplace_back(Map{{kPartial}, {Expr()}});
      runs_.emplace_back(
          Mma{.products = {unscaled}, .first = first, .depth = length, .fragment = fragment, .overwrites = true});
      runs_.emplace_back(Map{{product.sums}, {math_.accumulate(sums, term)}, fragment});
    }
  }

  // A new tile for a value of the row or of the column, and the operation that sets it.
  Map setting(const std::string& hint, const Expr& original, const Expr& value) {
    const bool is_of_columns = hi::expr_uses_var(original, kColumn);
    const std::string name = hint + "." + std::to_string(tiles_.size());
    program_.registers[name] = {value.type(), is_of_columns ? columns_ : 0, is_of_columns};
    tiles_[original] = tile_call(name, value.type());
    return {{name}, {shared_once(value)}, is_of_columns ? 0 : kAllFragments};
  }

  Expr scale_tile(const Expr& scale) {
    // The key differs from that of a read, which a scale may be.
    const Expr key = math_.binary(ir::Op::Mul, scale, 1.0F);
    if (!tiles_.contains(key)) {
      const bool is_shared_out = program_.directives.shares_scales && hi::expr_uses_var(scale, loop_.slice) &&
                                 !hi::expr_uses_var(scale, kColumn);
      const Expr value = is_shared_out ? shared_out(scale) : with_fetched_reads(scale, 1);
      scales_.emplace_back(setting("scale", key, value));
    }
    return tiles_.at(key);
  }

  // Each of a row's threads finds the scale for one of four slices, and gives it to the others in that slice.
  Expr shared_out(const Expr& scale) {
    const Expr slice = variable(loop_.slice);
    const Expr own = hi::substitute(loop_.slice, slice + remainder(lane_number(), kThreadsOfRow), scale);
    const Expr key = Halide::reinterpret(Halide::UInt(32), own);
    const Expr bits = Halide::reinterpret(Halide::UInt(32), with_fetched_reads(own, kThreadsOfRow));
    scales_.emplace_back(in_first_of_four(setting("held", key, bits)));
    return Halide::reinterpret(scale.type(), isa::from_thread_of_row(tiles_.at(key), remainder(slice, kThreadsOfRow)));
  }

  Map in_first_of_four(Map map) const {
    Expr& value = map.values[0];
    const Expr is_later = remainder(variable(loop_.slice), kThreadsOfRow) != 0;
    value = Call::make(value.type(), kFastPath, {is_later, tile_call(map.targets[0], value.type()), value},
                       Call::PureExtern);
    return map;
  }

  // Loads start so many slices `ahead`, and nothing touches their values until then.
  Expr with_fetched_reads(const Expr& scale, int ahead) {
    const auto fetched = [&](const Expr& read) {
      const Type bits = Halide::UInt(read.type().bits());
      const Expr key = Call::make(bits, "ahead", {read, ahead}, Call::PureExtern);
      if (!tiles_.contains(key)) {
        const Type word = Halide::UInt(std::max(bits.bits(), 32));
        Map fetch = setting("fetched", key, Halide::cast(word, Halide::reinterpret(bits, read)));
        loop_.before.emplace_back(fetch);
        fetch.values[0] = hi::substitute(loop_.slice, variable(loop_.slice) + ahead, fetch.values[0]);
        next_reads_.emplace_back(ahead == 1 ? fetch : in_first_of_four(fetch));
      }
      return Halide::reinterpret(read.type(), Halide::cast(bits, tiles_.at(key)));
    };
    return ReplaceReads(fetched).mutate(scale);
  }

  TileProgram& program_;
  Loop& loop_;
  const Mma& whole_;
  const int columns_;
  const Arithmetic math_{Target{80}, Arithmetic::Approximate::Nothing};
  std::map<Expr, Expr, hi::IRDeepCompare> tiles_;
  Operations scales_, next_reads_, runs_;
};

}  // namespace

void promote_sums(TileProgram& program) {
  if (!ir::is_fp8(program.directives.operand_type)) return;
  // The sums are cleared within the loop's own parts, which leaves the loop first for the loader's head start.
  Operations clearing;
  std::erase_if(program.body, [&](const Operation& operation) {
    const Map* map = operation.as<Map>();
    const bool clears = map && std::ranges::all_of(map->values, hi::is_const_zero);
    if (clears) clearing.push_back(operation);
    return clears;
  });
  for_each_operation<Loop>(program.body, [&](Loop& loop) {
    const Mma whole = *loop.body.back().as<Mma>();
    loop.body.pop_back();
    loop.before = loop.otherwise = clearing;
    std::ranges::move(Promoter(program, loop, whole).promote(), std::back_inserter(loop.body));
  });
}

}  // namespace tilewright::tensorize
