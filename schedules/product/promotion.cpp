#include "schedules/product/promotion.h"

#include <numeric>

#include "compiler/planning/fp8_products.h"
#include "compiler/planning/groups.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::schedules {
namespace {

using ir::Expr;

// From a product's start to its wait, beyond the time of its instructions; and for one load of a scale.
constexpr double kWaitCycles = 110;
constexpr double kLoadCycles = 10;

int fragments_of(const ProductTiling& tiling) {
  return tiling.rows() / (tensorize::kWarpgroupRows * tiling.warpgroups);
}

int64_t group_along(const Expr& scale, int index) {
  const Expr rest = replace_outermost(
      scale, [&](const Expr& expr) { return planning::group_length(expr, index) ? ir::integer(0) : nullptr; });
  return ir::uses_index(rest, index) ? 1 : planning::common_group_length(scale, index);
}

}  // namespace

Promotion::Promotion(const TiledProduct& work)
    : length_(tensorize::kLongestFp8Sum), products_(static_cast<int>(work.products.size())) {
  for (int side = 0; side < 2; ++side) {
    ir::ExprSet reads;
    for (const planning::Contraction& product : work.products) {
      if (product.operands[side]->op != ir::Op::Mul) continue;
      const Expr& scale = product.operands[side]->operands[1];
      length_ = static_cast<int>(std::gcd(length_, planning::common_group_length(scale, product.depth.index)));
      scales_[side].group = std::gcd(scales_[side].group, group_along(scale, product.axes[side].index));
      for (const Expr& read : outermost(scale, [](const Expr& expr) { return expr->op == ir::Op::Read; }))
        reads.insert(read);
      scales_[side].reads = std::max<int>(reads.size(), 1);
    }
  }
}

bool Promotion::is_uniform(const ProductTiling& tiling, int side) const {
  return scales_[side].group % tiling.tile(side) == 0;
}

int Promotion::values(const ProductTiling& tiling, int side) const {
  if (is_uniform(tiling, side)) return 1;
  return side == tiling.swap ? 2 * fragments_of(tiling) : tiling.columns() / 2;
}

int Promotion::registers(const ProductTiling& tiling) const {
  // Each scale is held beside its reads for the next slice.
  int for_run = 0;
  for (int side = 0; side < 2; ++side) {
    const int own = is_uniform(tiling, side) || scales_[side].reads == 0 ? 0 : products_;
    for_run += (scales_[side].reads + own) * values(tiling, side);
  }
  return tiling.columns() / 2 + tiling.tile_k / length_ * for_run;
}

double Promotion::cycles(const ProductTiling& tiling) const {
  const double per_sum = is_uniform(tiling, 1 - tiling.swap) ? 1 : 2;
  double run = products_ * fragments_of(tiling) * (kWaitCycles + per_sum * tiling.columns() / 2);
  for (int side = 0; side < 2; ++side) run += kLoadCycles * scales_[side].reads * values(tiling, side);
  return run * tiling.tile_k / length_;
}

}  // namespace tilewright::schedules
