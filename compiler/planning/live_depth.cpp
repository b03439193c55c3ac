#include "compiler/planning/live_depth.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/quotients.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int64_t kSampledBatches = 1024;

// The conditions of the `where`s around the one use of `sum`.
Masks conditions_around(const Nest& nest, const Expr& sum) {
  const auto holds_sum = [&](const Expr& root) {
    return has_reduction(root) && ir::any_node(root, [&](const Expr& expr) { return ir::equal(expr, sum); });
  };
  Masks masks;
  std::vector<Expr> parts = expressions_of(nest);
  for (Expr user; std::ranges::count_if(parts, holds_sum) == 1; parts = user->operands) {
    const auto part = std::ranges::find_if(parts, holds_sum);
    if (user && user->op == Op::Where && part != parts.begin())
      masks = joined(masks, masks_of(part == parts.begin() + 1 ? parts[0] : negated(parts[0])));
    user = *part;
  }
  return masks;
}

}  // namespace

double LiveDepth::mean_length(Bounds bounds, const std::vector<ir::Loop>& rows) const {
  const std::vector<ir::Loop> batches = loops_used(end - begin, rows);
  const auto count = static_cast<int64_t>(std::min(bounds.most(extents_of(batches)), 0x1p40));
  const int64_t samples = std::clamp<int64_t>(count, 1, kSampledBatches);
  double total = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    int64_t batch = sample * count / samples;
    for (const ir::Loop& loop : batches) {
      const int64_t length = std::max<int64_t>(bounds.most(loop.extent), 1);
      bounds.bind(loop.index, {batch % length, batch % length});
      batch /= length;
    }
    total += static_cast<double>(bounds.most(end - begin));
  }
  return total / static_cast<double>(samples);
}

Masks linear_guards(const Nest& nest, const Expr& sum) {
  Masks guards = joined(GuardedSum::of(sum).guards, conditions_around(nest, sum));
  std::erase_if(guards, [](const Expr& guard) {
    const auto is_linear = [](const auto& term) {
      const auto& [part, factor] = term;
      const auto is_data = [](const Expr& expr) { return expr->op == Op::Read || expr->op == Op::Scalar; };
      return factor > -plan::kMaxExtent && factor < plan::kMaxExtent &&
             (part->op == Op::Index || (part->free_indices.empty() && !ir::any_node(part, is_data)));
    };
    return !orders_integers(guard) || !std::ranges::all_of(Linear(slack_of(guard)).parts, is_linear);
  });
  return guards;
}

std::optional<LiveDepth> live_depth(const Program& program, const Nest& nest, const Expr& sum,
                                    const Contraction& product) {
  const Expr zero = ir::integer(0);
  LiveDepth live{zero, product.depth.extent};
  Bounds bounds(program);
  bounds.bind(nest.rows);
  for (const Expr& guard : linear_guards(nest, sum)) {
    // The most slack that any result of the batch has at the first term.
    const Expr slack = slack_of(guard);
    const Expr first = ir::substitute(slack, {{product.depth.index, zero}});
    const Expr most = with_plain_indices(at_its_greatest(first, slack, {product.axes[0], product.axes[1]}), bounds);
    if (most->free_indices.empty() || !bounds.of(most).within({-(int64_t{1} << 60), int64_t{1} << 60})) continue;
    const int64_t growth = slope(slack, product.depth.index).value_or(0);
    if (growth > 0) {
      live.begin = greatest(live.begin, ceil_div(zero - most, growth));
    } else {
      const Expr all_or_none = least(greatest(most + 1, zero), ir::integer(1)) * product.depth.extent;
      live.end = least(live.end, growth < 0 ? most / -growth + 1 : all_or_none);
    }
  }
  live.end = bounds.simplify(greatest(live.end, zero));
  live.begin = bounds.simplify(least(live.begin, live.end));
  return live.begin->free_indices.empty() && live.end->free_indices.empty() ? std::nullopt : std::optional(live);
}

}  // namespace tilewright::planning
