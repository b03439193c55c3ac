#include "schedules/product/window_copy.h"

#include <bit>
#include <numeric>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/quotients.h"
#include "compiler/tensorize/limits.h"
#include "schedules/product/flat_axis.h"
#include "schedules/tiling/turning.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kShortestCopiedRunBits = 32;

bool mixes_side_and_depth(const Expr& expr, const LoopedOperand& operand) {
  return !loops_used(expr, operand.side).empty() && !loops_used(expr, operand.depth).empty();
}

bool is_linear_in(const Expr& expr, const LoopedOperand& operand) {
  const auto has_slope = [&](const ir::Loop& loop) { return slope(expr, loop.index).has_value(); };
  return expr->type == ElementType::I64 && std::ranges::all_of(joined(operand.side, operand.depth), has_slope);
}

// As `x[neighbour[i, u], r]` does.
bool gathers_repeatedly(const Program& program, const LoopedOperand& operand) {
  Bounds bounds(program);
  return ir::any_node(operand.value, [&](const Expr& read) {
    const auto chooses = [&](const Expr& expr) { return is_read(expr) && mixes_side_and_depth(expr, operand); };
    return is_read(read) && ir::any_node(read->operands, chooses) &&
           bounds.most(extents_of(loops_used(read, joined(operand.side, operand.depth)))) >
               2 * bounds.most(program.tensor(read->id).shape);
  });
}

// One axis of the copy: the loop that writes it, and where the operand reads it.
struct CopiedAxis {
  ir::Loop loop;
  Expr position;
};

// Where a plain read has the window alone on an axis, the copy takes that axis as it is, without the padding around it.
std::optional<CopiedAxis> copy_axis_of_read(Program& program, Expr& element, const WindowAxis& axis,
                                            const LoopedOperand& operand) {
  const bool is_cast = element->op == ir::Op::Cast;
  const Expr read = is_cast ? element->operands[0] : element;
  const auto is_on_axis = [&](const Expr& position) { return axis.is_used_by(position); };
  if (!is_read(read) || std::ranges::count_if(read->operands, is_on_axis) != 1) return std::nullopt;
  std::vector<Expr> at = read->operands;
  const auto place = std::ranges::find_if(at, is_on_axis);
  if (loops_used(*place, joined(operand.side, operand.depth)).size() > 2 || !is_linear_in(*place, operand))
    return std::nullopt;
  const CopiedAxis copied{program.add_loop(program.tensor(read->id).shape[place - at.begin()]), *place};
  *place = ir::index(copied.loop.index);
  element = is_cast ? ir::with_operands(element, {program.read(read->id, at)}) : program.read(read->id, at);
  return copied;
}

// Whether `value` is zero wherever `guard` fails.
bool vanishes_without(const Program& program, const Expr& value, const Expr& guard) {
  const std::vector<Expr>& parts = value->operands;
  if (is_read(value)) return GuardedSum{.term = value}.is_implied(program, guard);
  if (value->op == ir::Op::Cast) return vanishes_without(program, parts[0], guard);
  if (value->op != ir::Op::Where) return is_number(value, 0);
  const auto implies = [&](const Expr& condition) { return follows_from(guard, condition); };
  return vanishes_without(program, parts[2], guard) &&
         (std::ranges::any_of(masks_of(parts[0]), implies) || vanishes_without(program, parts[1], guard));
}

// Leaves out a border of zeros around a computed image, so that the copy's rows are as aligned as its source's.
CopiedAxis without_border(Program& program, Expr& element, const CopiedAxis& padded) {
  const int index = padded.loop.index;
  for (const Expr& read : ir::outermost(element, is_read)) {
    for (size_t axis = 0; axis < read->operands.size(); ++axis) {
      const Expr& position = read->operands[axis];
      if (position->free_indices != std::vector{index} || slope(position, index) != 1) continue;
      const Expr start = ir::rewrite(ir::substitute(position, {{index, ir::integer(0)}}), folded);
      const Expr length = program.tensor(read->id).shape[axis];
      const auto vanishes = [&](const Expr& guard) { return vanishes_without(program, element, guard); };
      if (constant_of(start).value_or(0) >= 0 ||
          !std::ranges::all_of(masks_of(in_range({position}, {length})), vanishes))
        continue;
      const ir::Loop inside = program.add_loop(length);
      Bounds bounds(program);
      bounds.bind({inside});
      element = with_plain_indices(ir::substitute(element, {{index, ir::index(inside.index) - start}}), bounds);
      return {inside, padded.position + start};
    }
  }
  return padded;
}

// Puts `element` in terms of the place on the axis. Nothing where it needs either loop for more than that.
std::optional<CopiedAxis> copy_axis(Program& program, Expr& element, const WindowAxis& axis,
                                    const LoopedOperand& operand) {
  if (auto copied = copy_axis_of_read(program, element, axis, operand)) return copied;
  const auto& [loops, steps] = axis;
  const Expr reach = (loops[1].extent - 1) * std::abs(steps[1]);
  const Expr before = steps[1] < 0 ? reach : ir::integer(0);
  const CopiedAxis copied{program.add_loop(turns_of(program, (loops[0].extent - 1) * steps[0] + reach + 1)),
                          ir::index(loops[0].index) * steps[0] + ir::index(loops[1].index) * steps[1] + before};
  element = ir::replace_outermost(element, [&](const Expr& sum) -> Expr {
    if (!axis.is_used_by(sum)) return sum;
    if (!is_linear_in(sum, operand)) return nullptr;
    const int64_t scale = *slope(sum, loops[0].index) / steps[0];
    if (slope(sum, loops[0].index) != scale * steps[0] || slope(sum, loops[1].index) != scale * steps[1]) return sum;
    const Expr rest = ir::substitute(sum, {{loops[0].index, ir::integer(0)}, {loops[1].index, ir::integer(0)}});
    return (ir::index(copied.loop.index) - before) * scale + ir::rewrite(rest, folded);
  });
  return axis.is_used_by(element) ? std::nullopt : std::optional(without_border(program, element, copied));
}

}  // namespace

std::vector<WindowAxis> overlapping_axes(const Program& program, const LoopedOperand& operand) {
  Bounds bounds(program);
  std::vector<WindowAxis> found;
  for (const Expr& sum : ir::outermost(operand.value, [&](const Expr& expr) { return is_linear_in(expr, operand); })) {
    for (const ir::Loop& own : loops_used(sum, operand.side)) {
      for (const ir::Loop& summed : loops_used(sum, operand.depth)) {
        const int64_t first = *slope(sum, own.index);
        const int64_t second = *slope(sum, summed.index);
        if (first == 0 || second == 0) continue;
        const int64_t unit = std::gcd(first, second) * (first < 0 ? -1 : 1);
        const WindowAxis axis{{own, summed}, {first / unit, second / unit}};
        const bool is_new =
            std::ranges::none_of(found, [&](const WindowAxis& x) { return x.has(own) || x.has(summed); });
        if (is_new && bounds.most(own.extent) > std::abs(axis.steps[1]) && bounds.most(summed.extent) > axis.steps[0])
          found.push_back(axis);
      }
    }
  }
  return found;
}

bool sums_places(const Program& program, const std::vector<WindowAxis>& windows) {
  Bounds bounds(program);
  std::array<double, 2> counts = {1, 1};
  for (const WindowAxis& axis : windows) {
    for (int kind = 0; kind < 2; ++kind) counts[kind] *= static_cast<double>(bounds.most(axis.loops[kind].extent));
  }
  return counts[0] < counts[1];
}

bool has_windows(const Program& program, const LoopedOperand& operand) {
  const auto is_read_through = [&](const WindowAxis& axis) {
    const auto joins = [&](const Expr& at) { return loops_used(at, {axis.loops[0], axis.loops[1]}).size() == 2; };
    return ir::any_node(operand.value,
                        [&](const Expr& expr) { return is_read(expr) && std::ranges::any_of(expr->operands, joins); });
  };
  return std::ranges::any_of(overlapping_axes(program, operand), is_read_through) ||
         gathers_repeatedly(program, operand);
}

std::optional<WindowCopy> copy_windows(Program& program, const LoopedOperand& operand,
                                       const std::vector<ir::Loop>& rows, ElementType type, int group_padding) {
  const std::vector<WindowAxis> windows = overlapping_axes(program, operand);
  if (windows.empty() || gathers_repeatedly(program, operand)) return std::nullopt;
  const auto window_of = [&](const ir::Loop& loop) {
    return std::ranges::find_if(windows, [&](const WindowAxis& axis) { return axis.has(loop); });
  };
  Bounds bounds(program);
  const bool sums_pixels = sums_places(program, windows);
  const std::vector<ir::Loop>& pixels = sums_pixels ? operand.depth : operand.side;
  std::vector<ir::Loop> channels = loops_used(operand.value, sums_pixels ? operand.side : operand.depth);
  std::erase_if(channels, [&](const ir::Loop& loop) { return window_of(loop) != windows.end(); });
  if (channels.empty()) return std::nullopt;
  const ir::Loop channel =
      std::ranges::max(channels, {}, [&](const ir::Loop& loop) { return bounds.most(loop.extent); });
  std::erase_if(channels, [&](const ir::Loop& loop) { return loop.index == channel.index; });

  Expr element = operand.value;
  std::vector<ir::Loop> loops;
  std::vector<Expr> at;
  if (window_of(pixels[0]) != windows.end()) {
    loops.push_back(program.add_loop(ir::integer(1)));
    at.push_back(ir::integer(0));
  }
  for (const ir::Loop& pixel : pixels) {
    const auto axis = window_of(pixel) == windows.end()
                          ? CopiedAxis{{pixel.index, turns_of(program, pixel.extent)}, ir::index(pixel.index)}
                          : copy_axis(program, element, *window_of(pixel), operand);
    if (!axis) return std::nullopt;
    loops.push_back(axis->loop);
    at.push_back(axis->position);
  }
  std::vector<ir::Loop> groups = loops_used(element, rows);
  std::erase_if(groups, [&](const ir::Loop& row) { return is_loop_of(operand.side, row.index); });
  // Threads need no channels of other groups between a group's pixels, and load faster without them.
  if (group_padding == 1) {
    loops = joined(groups, loops);
    at = joined(indices_of(groups), at);
    groups.clear();
  }
  groups = joined(groups, channels);

  const auto fitting = static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(bounds.most(channel.extent)), 16));
  const int run = std::clamp(fitting, kShortestCopiedRunBits / std::min(bits_of(type), kShortestCopiedRunBits),
                             tensorize::kTmaAlignmentBits / bits_of(type));
  const int padding = groups.empty() ? run : std::max(run, group_padding);
  const ir::Loop padded{channel.index, ceil_div(turns_of(program, channel.extent), padding) * padding};
  if (!same_value(padded.extent, channel.extent))
    element = choose(less(ir::index(channel.index), channel.extent), element, ir::number(0, element->type));

  const std::vector<ir::Loop> last = joined(groups, {padded});
  const std::vector<ir::Loop> axes = joined(loops, last);
  if (axes.size() > plan::kMaxRank || bounds.most(extents_of(last)) > plan::kMaxExtent) return std::nullopt;
  const int copy = program.add_temporary("channels_last", type, extents_of(axes));
  // A block spans the last two rows, along which the source and the copy run.
  const Nest nest{joined(joined(groups, loops), {padded}), {{.stores = {{copy, indices_of(axes), element}}}}};
  const int view = program.view(copy, type, joined(extents_of(loops), {product(extents_of(last))}));
  at.push_back(flatten(indices_of(last), extents_of(last)));
  return WindowCopy{turning_launch_of(program, nest), program.read(view, at), channel, padding};
}

}  // namespace tilewright::schedules
