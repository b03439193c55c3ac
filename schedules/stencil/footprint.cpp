#include "schedules/stencil/footprint.h"

#include <algorithm>
#include <numeric>

#include "compiler/planning/algebra.h"
#include "compiler/planning/layout.h"
#include "compiler/planning/quotients.h"
#include "runtime/plan/integer_math.h"
#include "schedules/common/machine.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

constexpr double kMostStagedElements = 1024;
constexpr int64_t kFarthestOffset = 1 << 20;
// Shared subexpressions would make a deeper walk exponential.
constexpr int kDeepestPosition = 12;

struct PartedPosition {
  Expr corner;
  Expr offset;
  int64_t multiple;  // Of the corner; 0 where that is 0.
};

class PositionParter {
 public:
  PositionParter(const TiledStencil& work, const std::vector<ir::Loop>& loops) : work_(work), loops_(loops) {}

  std::optional<PartedPosition> part(const Expr& position, int depth = 0) const {
    if (depth < kDeepestPosition) {
      if (auto parted = by_operands(position, depth + 1)) return parted;
    }
    if (std::ranges::any_of(position->free_indices, [&](int index) { return work_.span(index) > 1; })) return {};
    return PartedPosition{position, zero_, 1};
  }

 private:
  std::optional<PartedPosition> by_operands(const Expr& position, int depth) const {
    const auto is_near = [](const Expr& expr) {
      return constant_of(expr) && Interval{expr->integer, expr->integer}.within({-kFarthestOffset, kFarthestOffset});
    };
    if (is_near(position)) return PartedPosition{zero_, position, 0};
    if (position->op == Op::Index) {
      const int span = work_.span(position->id);
      const Expr count = work_.count(*std::ranges::find(loops_, position->id, &ir::Loop::index));
      const bool is_whole = is_number(count, 1);
      return PartedPosition{is_whole ? zero_ : position, span > 1 ? position : zero_, is_whole ? 0 : span};
    }
    if (position->op == Op::Neg) return part(ir::binary(Op::Sub, zero_, position->operands[0]), depth);
    if (position->op < Op::Add || position->op > Op::Mod) return {};
    const bool is_swapped = position->op == Op::Mul && is_near(position->operands[0]);
    const Expr& second = position->operands[is_swapped ? 0 : 1];
    const auto a = part(position->operands[is_swapped ? 1 : 0], depth);
    if (!a || a->multiple > kFarthestOffset) return {};
    if (position->op == Op::Add || position->op == Op::Sub) {
      const auto b = part(second, depth);
      if (!b) return {};
      return PartedPosition{folded(ir::binary(position->op, a->corner, b->corner)),
                            folded(ir::binary(position->op, a->offset, b->offset)), std::gcd(a->multiple, b->multiple)};
    }
    if (!is_near(second)) return {};
    if (position->op == Op::Mul)
      return PartedPosition{a->corner * second, a->offset * second, a->multiple * std::abs(second->integer)};
    const int64_t divisor = divisor_of(position);
    if (divisor == 0 || a->multiple % divisor != 0) return {};
    return position->op == Op::Div ? PartedPosition{a->corner / divisor, a->offset / divisor, a->multiple / divisor}
                                   : PartedPosition{zero_, a->offset % divisor, 0};
  }

  const TiledStencil& work_;
  const std::vector<ir::Loop>& loops_;
  Expr zero_ = ir::integer(0);
};

}  // namespace

int Footprint::lines() const {
  int count = 1;
  for (size_t axis = 0; axis + 1 < axes.size(); ++axis) count *= axes[axis].length();
  return count;
}

std::vector<Footprint::Run> Footprint::runs() const {
  std::vector<Run> found;
  const Interval& line = axes.back().offsets;
  for (int64_t next = line.min; next <= line.max;) {
    const int64_t last = std::min(line.max, plan::floor_div(next, alignment) * alignment + alignment - 1);
    int width = 1;
    while (plan::floor_div(next, width) != plan::floor_div(last, width)) width *= 2;
    if (found.empty() || found.back().width != width)
      found.push_back({static_cast<int>(plan::floor_div(next, width) * width), width, 0});
    ++found.back().count;
    next = last + 1;
  }
  return found;
}

std::optional<Footprint> footprint_of(const Program& program, const TiledStencil& work,
                                      const std::vector<ir::Loop>& loops, const Expr& access) {
  const ElementType type = program.tensor(access->id).type;
  if (access->operands.empty() || is_packed(type) || has_reduction(access)) return {};
  Bounds within_spans(program);
  for (const ir::Loop& loop : loops) within_spans.bind(loop.index, {0, work.span(loop.index) - 1});
  Bounds anywhere(program);
  anywhere.bind(loops);
  const PositionParter parter(work, loops);
  Footprint footprint;
  double elements = 1;
  int64_t multiple = 1;
  for (const Expr& position : access->operands) {
    const auto parted = parter.part(position);
    if (!parted) return {};
    const Interval offsets = within_spans.of(parted->offset);
    // A corner is kept in 32 bits, so adding an offset to one that was clamped would be wrong.
    const bool is_exact = is_number(parted->offset, 0) || anywhere.of(parted->corner).within({-(1 << 30), 1 << 30});
    if (!offsets.within({-kFarthestOffset, kFarthestOffset}) || !is_exact) return {};
    elements *= footprint.axes.emplace_back(Footprint::Axis{parted->corner, parted->offset, offsets}).length();
    multiple = parted->multiple;
  }
  if (elements > kMostStagedElements) return {};
  const int of_rows = known_multiple(program.tensor(access->id).shape.back(), work.size_multiples);
  footprint.alignment = static_cast<int>(std::gcd(multiple, std::gcd(of_rows, kWidestAccess / unit_bytes(type))));
  return footprint;
}

int store_width(const Program& program, const TiledStencil& work) {
  const int last = work.nest.rows.back().index;
  int width = work.span(last);
  for (const Store& store : work.nest.phases[0].stores) {
    const auto footprint = footprint_of(program, work, work.nest.rows, program.read(store.tensor, store.indices));
    width = footprint && is_index(store.indices.back(), last) ? std::gcd(width, footprint->alignment) : 1;
  }
  return width;
}

}  // namespace tilewright::schedules
