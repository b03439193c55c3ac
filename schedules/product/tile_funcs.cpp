#include "schedules/product/tile_funcs.h"

#include "compiler/lowering/calls.h"
#include "compiler/planning/algebra.h"

namespace tilewright::schedules {

using Halide::Expr;
namespace hi = Halide::Internal;

namespace {

// What is stored already need not be widened and narrowed again.
Expr as_stored(lowering::Symbols& symbols, lowering::Values& values, const ir::Expr& value, ElementType type) {
  const std::vector<ir::Expr>& parts = value->operands;
  if (planning::is_read(value) && symbols.program().tensor(value->id).type == type) return values.unit(value);
  if (value->op == ir::Op::Cast && value->cast_type == type && parts[0]->type == value->type)
    return as_stored(symbols, values, parts[0], type);
  if (value->op != ir::Op::Where || !planning::is_number(parts[2], 0))
    return values.arithmetic().narrow(type, values(value));
  const Expr stored = as_stored(symbols, values, parts[1], type);
  return Halide::select(values(parts[0]), stored, hi::make_zero(stored.type()));
}

}  // namespace

Expr copied_element(lowering::Symbols& symbols, lowering::Values& values, const ir::Expr& read, int line_axis,
                    const Expr& is_wanted) {
  // A box that starts here ends before the tensor begins.
  constexpr int kFarBefore = -1024;
  std::vector<Expr> coordinates = values.coordinates(read);
  if (line_axis >= 0) {
    Expr& line = coordinates[line_axis];
    if (const Expr wide = values(read->operands[line_axis]); wide.type().bits() > 32)
      line = Halide::cast<int>(Halide::clamp(wide, kFarBefore, static_cast<int>(plan::kMaxExtent)));
    if (is_wanted.defined()) line = Halide::select(is_wanted, line, kFarBefore);
  }
  return values.element(read,
                        lowering::read_call(symbols.name(read->id), symbols.unit_type(read->id), coordinates, false));
}

Expr sourced_element(lowering::Symbols& symbols, lowering::Values& values, const OperandSource& source,
                     Halide::Type type) {
  const ir::Expr& value = source.value;
  if (source.load.route == TileLoad::Boxes)
    return Halide::cast(type, copied_element(symbols, values, value, source.line_axis));
  Expr stored;
  if (source.load.route == TileLoad::Elements) {
    stored = as_stored(symbols, values, value, source.load.type);
  } else {
    std::vector<Expr> coordinates = values.coordinates(value);
    for (const ir::Expr& extra : source.extras) coordinates.push_back(Halide::cast<int>(values(extra)));
    stored = lowering::read_call(symbols.name(value->id), symbols.unit_type(value->id), coordinates, false);
  }
  return lowering::shared_once(hi::Call::make(type, lowering::kCode, {stored}, hi::Call::PureExtern));
}

Expr quick_exp2(const Expr& power) {
  return lowering::ptx(lowering::Instruction::Pure, power.type(), "ex2.approx.ftz.f32 $0, $1;", {power});
}

Expr add_product(const Expr& sum, const Expr& row, const Expr& column) {
  const Expr term = hi::Call::make(sum.type(), hi::Call::strict_mul, {row, column}, hi::Call::PureIntrinsic);
  return hi::Call::make(sum.type(), hi::Call::strict_add, {sum, term}, hi::Call::PureIntrinsic);
}

Halide::Stage on_warpgroups(Halide::Func& sums, const Halide::RDom& depth, int rows, int warpgroups) {
  const Halide::Var warpgroup("warpgroup");
  const Halide::Var row("own_row");
  std::vector<Halide::VarOrRVar> order = {depth[0], row, warpgroup, sums.args()[1]};
  for (int outer = 1; outer < depth.dimensions(); ++outer) order.emplace_back(depth[outer]);
  return sums.update()
      .allow_race_conditions()
      .split(sums.args()[0], warpgroup, row, rows / warpgroups, Halide::TailStrategy::RoundUp)
      .reorder(order)
      .gpu_threads(warpgroup);
}

}  // namespace tilewright::schedules
