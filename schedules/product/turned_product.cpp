#include "schedules/product/turned_product.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;

// Before Hopper, an FMA takes two cycles, which hides the collisions.
bool gains_by_turning(const Program& program, const TiledProduct& work) {
  return program.target.capability >= 90 && engine_of(program, work) == tensorize::Engine::Fma &&
         std::ranges::all_of(work.tiles, is_depth_major);
}

std::optional<PreparedProduct> prepare_product(Program& program, const TurnedProduct& turned) {
  constexpr double kMostTurnedElements = 1 << 28;
  Nest nest = turned.nest;
  const std::vector<Expr> sums = row_reductions(program, nest);
  std::vector<Contraction> products;
  for (const Expr& sum : sums) {
    const Contraction own = *match_product(program, sum, nest.rows);
    products.push_back(products.empty() ? own : *as_partner(products[0], own));
  }
  const Contraction& first = products[0];
  const auto loops_of = [&](int side) {
    std::vector<ir::Loop> batches = loops_used(first.operands[side], nest.rows);
    std::erase_if(batches, [&](const ir::Loop& row) { return row.index == first.axes[side].index; });
    return joined(batches, {first.depth, first.axes[side]});
  };
  const auto elements = [&](int side) { return Bounds(program).most(extents_of(loops_of(side))); };
  // The one that two products share, or else the smaller.
  const bool takes_n =
      products.size() > 1 ? ir::equal(first.operands[1], products[1].operands[1]) : elements(1) < elements(0);
  const int side = takes_n ? 1 : 0;
  const std::vector<ir::Loop> loops = loops_of(side);
  if (elements(side) > kMostTurnedElements) return std::nullopt;

  const int copy = program.add_temporary("operand", first.type, extents_of(loops), Place::Workspace,
                                         tensorize::kTmaAlignmentBits / bits_of(first.type));
  const TiledNest turning = launch_of(program, program.define(copy, loops, first.operands[side]));
  for (size_t i = 0; i < products.size(); ++i) {
    const Expr& sum = sums[i];
    std::array<Expr, 2> operands = products[i].operands;
    operands[side] = program.read(copy, indices_of(loops));
    const Expr term =
        ir::substitute(operands[0] * operands[1] * products[i].factor, {{first.depth.index, ir::index(sum->id)}});
    const Expr changed = ir::reduce(ir::Op::Sum, sum->id, sum->extent(), term);
    transform(nest, [&](const Expr& root) {
      return replace_outermost(root, [&](const Expr& expr) { return ir::equal(expr, sum) ? changed : nullptr; });
    });
  }
  auto prepared = prepare_product(program, nest);
  // Beside a 16-bit operand, the copy would be rounded.
  if (!prepared || prepared->work.products[0].type != first.type) return std::nullopt;
  prepared->before.push_back(turning);
  return prepared;
}

}  // namespace tilewright::schedules
