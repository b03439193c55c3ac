#include "schedules/product/operand_sources.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "compiler/tensorize/limits.h"
#include "schedules/tiling/tiling.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kShortestAsyncCopyBits = 32;
constexpr int64_t kDeepestSlice = 256;

int vector_length(ElementType type) { return tensorize::kTmaAlignmentBits / bits_of(type); }

struct Guarded {
  Expr value;
  Expr guard = ir::boolean(true);
};

Guarded without_guards(const Program& program, const Expr& value) {
  const std::vector<Expr>& parts = value->operands;
  if (value->op == ir::Op::Cast) {
    const Guarded inner = without_guards(program, parts[0]);
    if (is_read(inner.value) && program.tensor(inner.value->id).type == value->cast_type) return inner;
  }
  if (value->op != ir::Op::Where || (!is_number(parts[2], 0) && !is_number(parts[1], 0))) return {value};
  const bool is_negated = !is_number(parts[2], 0);
  Guarded inner = without_guards(program, parts[is_negated ? 2 : 1]);
  inner.guard = both(is_negated ? ir::unary(ir::Op::Not, parts[0]) : parts[0], inner.guard);
  return inner;
}

Expr at_start_of(const Expr& position, const ir::Loop& loop) {
  return ir::rewrite(ir::substitute(position, {{loop.index, ir::integer(0)}}), folded);
}

// Whether `read` runs along `loop` in aligned runs of `width`, each of them wholly inside or outside the tensor.
bool has_runs(const Program& program, const Expr& read, const ir::Loop& loop, int width,
              std::vector<int64_t>& multiples) {
  std::vector<int64_t> raised = multiples;
  const auto is_round = [&](const Expr& expr) {
    // Short runs are no reason to turn sizes away.
    return width == vector_length(program.tensor(read->id).type) ? assume_multiple(program, expr, width, raised)
                                                                 : known_multiple(expr, raised) % width == 0;
  };
  if (!is_contiguous(program, read, loop.index) || slope(read->operands.back(), loop.index) != 1 ||
      !is_round(at_start_of(read->operands.back(), loop)) || !is_round(program.tensor(read->id).shape.back())) {
    return false;
  }
  multiples = raised;
  return true;
}

// The axis whose last loop the read has such runs along.
const FlatAxis* axis_of_runs(const Program& program, const FlatOperand& operand, const Expr& read, int width,
                             std::vector<int64_t>& multiples) {
  for (const FlatAxis* axis : {&operand.depth, &operand.side}) {
    std::vector<int64_t> raised = multiples;
    const bool ends_in_time = axis == &operand.side && axis->merged().size() == 1;
    if (!has_runs(program, read, axis->merged().back(), width, raised) ||
        !(ends_in_time || operand.is_padded || assume_multiple(program, axis->run(), width, raised))) {
      continue;
    }
    multiples = raised;
    return axis;
  }
  return nullptr;
}

bool walks_whole_axis(const Program& program, const Expr& read, size_t axis, const ir::Loop& loop) {
  return ir::is_index(read->operands[axis], loop.index) &&
         same_value(program.tensor(read->id).shape[axis], loop.extent);
}

// Whether a read gives zeros in the padding of the depth.
bool ends_with_depth(const Program& program, const FlatOperand& operand, const Expr& read) {
  bool ends = !operand.depth.is_padded() || operand.is_padded;
  for (size_t axis = 0; axis < read->operands.size(); ++axis)
    ends = ends || walks_whole_axis(program, read, axis, operand.depth.merged().back());
  return ends;
}

// A tensor map cannot describe an empty tensor, so an axis may be empty only where there is nothing to multiply.
bool is_mappable(const Program& program, const FlatOperand& operand, const Expr& read) {
  if (!is_read(read) || ir::any_node(read->operands, is_read)) return false;
  const ir::Tensor& tensor = program.tensor(read->id);
  std::vector<Expr> extents = extents_of(joined(operand.batches, joined(operand.side.loops(), operand.depth.loops())));
  const auto has_elements = [&](const Expr& length) {
    // With all loops at work, each size that ends one when it is 0 is at least 1.
    Program working = program;
    for (size_t size = 0; size < program.sizes.size(); ++size) {
      Program without = program;
      without.sizes[size] = {0, 0};
      if (Bounds(without).most(extents) == 0) working.sizes[size].min = std::max<int64_t>(program.sizes[size].min, 1);
    }
    return Bounds(working).of(length).min > 0;
  };
  return tensor.type == operand.type && tensor.shape.size() <= tensorize::kMaxTmaRank &&
         std::ranges::all_of(tensor.shape, has_elements);
}

Expr with_flat_indices(const FlatOperand& operand, const Expr& root, const std::vector<int64_t>& multiples) {
  return operand.depth.substituted(operand.side.substituted(root, multiples), multiples);
}

Expr with_flat_views(Program& program, const FlatOperand& operand, const Expr& root,
                     const std::vector<int64_t>& multiples) {
  return operand.depth.flattened(program, operand.side.flattened(program, root, multiples), multiples);
}

Expr is_within_depth(const FlatAxis& depth) {
  const ir::Loop& flat = depth.flat();
  const bool fills_slices = constant_of(flat.extent).value_or(1) % kDeepestSlice == 0;
  return fills_slices ? ir::boolean(true) : less(ir::index(flat.index), flat.extent);
}

// `expr - base`, where that is the same for all sizes.
std::optional<int64_t> constant_distance(const Program& program, const Expr& expr, const Expr& base) {
  const int64_t distance = Bounds(program, program.largest_sizes()).of(expr - base).min;
  return same_value(expr, base + distance) ? std::optional(distance) : std::nullopt;
}

// The upper corner with which the copy engine finds `count` pixels on an axis of `length`. It counts
// (length + upper - lower - 1) / step + 1 of them.
std::optional<int64_t> upper_corner(const Program& program, const Expr& length, const Expr& count, int64_t lower,
                                    int64_t step) {
  if (const auto exact = constant_distance(program, (count - 1) * step + (lower + 1), length)) return exact;
  std::optional<int64_t> upper;
  ir::for_each_node(count, [&](const Expr& quotient) {
    if (quotient->op != ir::Op::Div || !is_number(quotient->operands[1], static_cast<double>(step))) return;
    const auto inside = constant_distance(program, quotient->operands[0], length);
    const auto outside = constant_distance(program, count, quotient);
    if (inside && outside) upper = *inside + (*outside - 1) * step + lower + 1;
  });
  return upper;
}

// The axes of a read between its images and its channels, as the copy engine walks them.
struct PixelWalk {
  std::vector<plan::PixelAxis> axes;  // Outermost first, as are the others.
  std::vector<Expr> counts;
  std::vector<Expr> distances;
};

std::optional<PixelWalk> walk_pixels(const Program& program, const Expr& read, const std::vector<ir::Loop>& pixels,
                                     Bounds& bounds) {
  const size_t count = read->operands.size() - 2;
  PixelWalk walk;
  auto next = pixels.begin();
  for (size_t axis = 1; axis <= count; ++axis) {
    const Expr& position = read->operands[axis];
    const std::vector<ir::Loop> used = loops_used(position, pixels);
    if (used.size() > 1 || (!used.empty() && (next == pixels.end() || used[0].index != next->index)))
      return std::nullopt;
    next += std::ssize(used);
    const int64_t step = used.empty() ? 1 : slope(position, used[0].index).value_or(0);
    const Expr rest = used.empty() ? position : at_start_of(position, used[0]);
    const Expr turns = used.empty() ? ir::integer(1) : used[0].extent;
    const Interval reach = bounds.of(rest);
    const int64_t limit = int64_t{1} << plan::pixel_field_bits(count);
    if (step < 1 || step > plan::kLongestPixelStep || !reach.within({-limit, 2 * limit}) ||
        reach.max - reach.min >= limit) {
      return std::nullopt;
    }
    const auto upper = upper_corner(program, program.tensor(read->id).shape[axis], turns, reach.min, step);
    if (!upper || std::abs(*upper) > limit) return std::nullopt;
    walk.axes.push_back({static_cast<int>(reach.min), static_cast<int>(*upper), static_cast<int>(step)});
    if (!plan::is_encodable(walk.axes.back(), count)) return std::nullopt;
    walk.counts.push_back(turns_of(program, turns));
    // A tile may overhang the taps.
    walk.distances.push_back(least(greatest(rest - reach.min, ir::integer(0)), ir::integer(reach.max - reach.min)));
  }
  return next == pixels.end() ? std::optional(walk) : std::nullopt;
}

// Of the reads of an expression, the one with the most elements.
Expr largest_read(const Program& program, const Expr& value) {
  const std::vector<Expr> reads = ir::outermost(value, is_read);
  const auto elements = [&](const Expr& read) { return Bounds(program).most(program.tensor(read->id).shape); };
  return reads.empty() ? nullptr : std::ranges::max(reads, {}, elements);
}

}  // namespace

int widest_line(ElementType type) { return tensorize::kWidestSwizzle * 8 / bits_of(type); }

std::optional<std::pair<ir::Loop, int>> aligned_runs(const Program& program, const Expr& value,
                                                     const std::vector<ir::Loop>& loops,
                                                     std::vector<int64_t>& multiples) {
  const Expr read = largest_read(program, value);
  if (!read || is_packed(program.tensor(read->id).type)) return std::nullopt;
  const ElementType type = program.tensor(read->id).type;
  for (int width = vector_length(type); width * bits_of(type) >= kShortestAsyncCopyBits; width /= 2) {
    for (const ir::Loop& loop : loops) {
      if (has_runs(program, read, loop, width, multiples)) return std::pair(loop, width);
    }
  }
  return std::nullopt;
}

Expr flat_value(Program& program, const FlatOperand& operand, const std::vector<int64_t>& multiples) {
  const bool needs_guard = is_read(operand.value) ? !ends_with_depth(program, operand, operand.value) : true;
  const Expr guard = needs_guard ? operand.depth.is_inside() : ir::boolean(true);
  return with_flat_views(program, operand, choose(guard, operand.value, ir::number(0, operand.value->type)), multiples);
}

std::optional<OperandSource> as_boxes(Program& program, const FlatOperand& operand, std::vector<int64_t>& multiples) {
  const FlatAxis& depth = operand.depth;
  const Expr read = operand.side.flattened(program, operand.value, multiples);
  std::vector<int64_t> raised = multiples;
  const int run = known_multiple(depth.run(), raised);
  if (!is_mappable(program, operand, read) || run % widest_line(operand.type) != 0 ||
      !ends_with_depth(program, operand, read)) {
    return std::nullopt;
  }
  // A slice lies within one turn of the outer sums, so only these two loops move within a tile.
  const std::array<ir::Loop, 2> moving = {operand.side.flat(), depth.merged().back()};
  for (const bool is_depth_major : {true, false}) {
    const ir::Loop& lines = moving[is_depth_major ? 0 : 1];
    const auto has_lines = [&](const Expr& position) { return ir::uses_index(position, lines.index); };
    const auto line = std::ranges::find_if(read->operands, has_lines);
    if (std::ranges::count_if(read->operands, has_lines) != 1 || line == read->operands.end() - 1 ||
        slope(*line, lines.index) != 1 ||
        !has_runs(program, read, moving[is_depth_major ? 1 : 0], vector_length(operand.type), raised)) {
      continue;
    }
    multiples = raised;
    return OperandSource{.value = depth.substituted(read, multiples),
                         .is_depth_major = is_depth_major,
                         .line_axis = static_cast<int>(line - read->operands.begin()),
                         .depth_run = run};
  }
  return std::nullopt;
}

std::optional<OperandSource> as_windows(Program& program, const FlatOperand& operand, std::vector<int64_t>& multiples) {
  const Expr& read = operand.value;
  if (program.target.capability < 90 || !is_mappable(program, operand, read) ||
      read->operands.size() < plan::kLeastPixelMapRank) {
    return std::nullopt;
  }
  std::vector<int64_t> raised = multiples;
  const FlatAxis* taps = axis_of_runs(program, operand, read, vector_length(operand.type), raised);
  if (!taps) return std::nullopt;
  const bool sums_taps = taps == &operand.depth;
  const FlatAxis& pixels = sums_taps ? operand.side : operand.depth;
  const bool has_taps = taps->merged().size() > 1;
  const int run = known_multiple(taps->run(), raised);
  std::vector<ir::Loop> loops = pixels.loops();
  if (pixels.is_padded() || !loops_used(read->operands.back(), loops).empty() ||
      (has_taps && run % widest_line(operand.type) != 0)) {
    return std::nullopt;
  }

  Expr image = read->operands[0];
  const std::vector<ir::Loop> images = loops_used(image, loops);
  if (images.size() > 1 ||
      (!images.empty() && (images[0].index != loops[0].index || slope(image, loops[0].index) != 1)))
    return std::nullopt;
  // Past the end of the sum, the tile must be zeros.
  const size_t last = read->operands.size() - 1;
  const bool ends =
      sums_taps ? has_taps ? ends_with_depth(program, operand, read)
                           : walks_whole_axis(program, read, last, taps->flat()) || is_number(is_within_depth(*taps), 1)
      : images.empty() ? is_number(image, 0) && is_number(program.tensor(read->id).shape[0], 1)
                       : walks_whole_axis(program, read, 0, images[0]);
  if (!images.empty()) {
    image = at_start_of(image, loops[0]);
    loops.erase(loops.begin());
    if (std::ranges::any_of(std::span(read->operands).subspan(1),
                            [&](const Expr& position) { return ir::uses_index(position, images[0].index); })) {
      return std::nullopt;
    }
  }
  Bounds bounds(program);
  bounds.bind(joined(operand.batches, taps->loops()));
  const auto walk = ends ? walk_pixels(program, read, loops, bounds) : std::nullopt;
  if (!walk) return std::nullopt;

  multiples = raised;
  const Expr pixel = flatten(indices_of(pixels.kept()), extents_of(pixels.kept())) * pixels.flat().extent +
                     ir::index(pixels.flat().index);
  std::vector<Expr> at = unflatten(pixel, joined({ir::integer(1)}, walk->counts));
  at[0] = at[0] + image;
  for (size_t axis = 0; axis < walk->axes.size(); ++axis)
    at[axis + 1] = at[axis + 1] * walk->axes[axis].step + walk->axes[axis].lower;
  at.push_back(read->operands.back());
  OperandSource source{.load = {.route = TileLoad::Windows, .pixels = {walk->axes.rbegin(), walk->axes.rend()}},
                       .value = taps->substituted(program.read(read->id, at), multiples),
                       .is_depth_major = sums_taps,
                       .depth_run = sums_taps && has_taps ? run : 0};
  for (const Expr& distance : walk->distances) source.extras.push_back(taps->substituted(distance, multiples));
  return source;
}

std::optional<OperandSource> as_vectors(Program& program, const FlatOperand& operand, std::vector<int64_t>& multiples) {
  auto [read, guard] = without_guards(program, operand.value);
  if (!is_read(read) || program.tensor(read->id).type != operand.type) return std::nullopt;
  for (int width = vector_length(operand.type); width * bits_of(operand.type) >= kShortestAsyncCopyBits; width /= 2) {
    std::vector<int64_t> raised = multiples;
    const FlatAxis* axis = axis_of_runs(program, operand, read, width, raised);
    if (!axis || ir::uses_index(guard, axis->merged().back().index)) continue;
    if (!ends_with_depth(program, operand, read)) {
      if (axis == &operand.depth && known_multiple(axis->merged().back().extent, raised) % width != 0) continue;
      guard = both(guard, operand.depth.is_inside());
    }
    multiples = raised;
    return OperandSource{.load = {.route = TileLoad::Vectors, .width = width},
                         .value = with_flat_indices(operand, read, multiples),
                         .extras = {both(with_flat_indices(operand, guard, multiples), is_within_depth(operand.depth))},
                         .is_depth_major = axis == &operand.depth};
  }
  return std::nullopt;
}

OperandSource as_elements(Program& program, const FlatOperand& operand, std::vector<int64_t>& multiples) {
  const Expr read = largest_read(program, operand.value);
  const int width = vector_length(operand.type);
  const FlatAxis* runs = read ? axis_of_runs(program, operand, read, width, multiples) : nullptr;
  // Without runs, neighbouring threads take neighbouring lines, and should find them together in memory.
  const bool lines_run_along_depth = read && !read->operands.empty() &&
                                     ir::uses_index(read->operands.back(), operand.depth.merged().back().index) &&
                                     !ir::uses_index(read->operands.back(), operand.side.merged().back().index);
  const bool may_lie_across = is_half(operand.type);
  const bool is_depth_major = !may_lie_across || (runs ? runs == &operand.depth : !lines_run_along_depth);
  const Expr value = flat_value(program, operand, multiples);
  return {
      .load = {.route = TileLoad::Elements, .width = runs && is_depth_major == (runs == &operand.depth) ? width : 1},
      .value = choose(is_within_depth(operand.depth), value, ir::number(0, value->type)),
      .is_depth_major = is_depth_major};
}

}  // namespace tilewright::schedules
