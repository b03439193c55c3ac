#include "schedules/stencil/stencil_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <ranges>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "schedules/common/machine.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A tensor is turned first where each of its elements serves this many results.
constexpr double kLeastUsesOfTurned = 64;
constexpr int kMostChannelsOfThread = 16;

// The inner taps are unrolled whole, as far as `depth` goes.
void span_taps(const std::vector<ir::Loop>& taps, int depth, Bounds& bounds, TiledStencil& work) {
  for (const ir::Loop& tap : std::views::reverse(taps)) {
    const int64_t length = std::max<int64_t>(bounds.most(tap.extent), 1);
    int span = static_cast<int>(std::min<int64_t>(length, depth));
    // Rounds along the last tap keep the alignment of vectors. Those along another need no masks.
    if (span < length && &tap == &taps.back()) span = static_cast<int>(std::bit_floor<unsigned>(span));
    while (&tap != &taps.back() && length % span != 0) --span;
    work.spans[tap.index] = span;
    depth = span < length ? 1 : depth / span;
  }
}

// A place has a span of its own.
std::vector<Stencil::Channels> free_channels(const Stencil& stencil) {
  std::vector<Stencil::Channels> channels = stencil.channels;
  std::erase_if(channels, [&](const Stencil::Channels& own) { return is_loop_of(stencil.places, own.row.index); });
  return channels;
}

void span_channels(const Stencil& stencil, int count, TiledStencil& work) {
  for (const auto& [row, length] : free_channels(stencil))
    count /= work.spans[row.index] = static_cast<int>(std::min<int64_t>(count, length));
}

void assume_round_rows(const Program& program, int place, int vector, TiledStencil& work) {
  for (const Expr& access : accesses_of(program, work.nest)) {
    const ir::Tensor& tensor = program.tensor(access->id);
    if (access->operands.empty() || program.storage(access->id).place != Place::Parameter ||
        slope(access->operands.back(), place).value_or(0) == 0) {
      continue;
    }
    int width = std::gcd(vector, kWidestAccess / unit_bytes(tensor.type));
    while (!assume_multiple(program, tensor.shape.back(), width, work.size_multiples)) width /= 2;
  }
}

// As the filters of a depthwise convolution whose channels are last.
void turn_small_tensors(Program& program, int place, StencilLaunches& launches) {
  Nest& nest = launches.work.nest;
  Bounds bounds(program);
  for (const Expr& read : nodes_of(nest, is_read)) {
    const ir::Tensor tensor = program.tensor(read->id);
    const size_t axis = std::ranges::find_if(read->operands, [&](const Expr& at) { return is_index(at, place); }) -
                        read->operands.begin();
    if (axis + 1 >= tensor.shape.size() || uses_index(read->operands.back(), place) || is_packed(tensor.type) ||
        writes(program, nest, read->id) || std::ranges::any_of(read->operands, has_read) ||
        bounds.most({tensor.shape.begin() + axis + 1, tensor.shape.end()}) <= 1 ||
        bounds.most(tensor.shape) * kLeastUsesOfTurned > bounds.most(extents_of(nest.rows))) {
      continue;
    }
    const auto turned = [&](auto list) {
      std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
      return list;
    };
    const std::vector<ir::Loop> loops = program.loops_over(tensor.shape);
    const int copy = program.add_temporary("turned", tensor.type, turned(tensor.shape));
    launches.before.push_back(nest_of(program.define(copy, turned(loops), program.read(read->id, indices_of(loops)))));
    transform(nest, [&](const Expr& root) {
      return replace_outermost(root, [&](const Expr& expr) {
        return ir::equal(expr, read) ? program.read(copy, turned(read->operands)) : nullptr;
      });
    });
  }
}

// Each loop of a sum becomes three: over threads, over the turns that each takes, and within a span.
struct PartedSum {
  std::vector<ir::Loop> parts;
  Expr value;
};

PartedSum part_sum(Program& program, const Expr& sum, int along_memory, int run, TiledStencil& work) {
  const NestedReduction whole(sum);
  Bounds bounds(program);
  // Threads that lie side by side along memory make the widest accesses, so that loop is the last to be walked.
  std::vector<ir::Loop> walked(whole.loops.rbegin(), whole.loops.rend());
  std::ranges::stable_partition(walked, [&](const ir::Loop& loop) { return loop.index != along_memory; });
  std::map<int, int64_t> turns;
  for (const ir::Loop& loop : walked) {
    const int64_t boxes = std::max<int64_t>(bounds.most(work.count(loop)), 1);
    const int64_t most = std::min<int64_t>(run, boxes);
    int64_t count = most;
    while (boxes % count != 0) --count;
    turns[loop.index] = 4 * count <= most ? most : count;
    run = static_cast<int>(run / turns[loop.index]);
  }
  PartedSum parted;
  std::vector<ir::Loop> serial;
  std::vector<ir::Loop> unrolled;
  std::map<int, Expr> positions;
  Expr is_inside = ir::boolean(true);
  for (const ir::Loop& loop : whole.loops) {
    const int span = work.span(loop.index);
    const ir::Loop part = parted.parts.emplace_back(program.add_loop(ceil_div(loop.extent, span * turns[loop.index])));
    const ir::Loop turn = serial.emplace_back(program.add_loop(ir::integer(turns[loop.index])));
    const ir::Loop step = unrolled.emplace_back(program.add_loop(ir::integer(span)));
    work.spans[step.index] = span;
    const std::vector<ir::Loop> order =
        loop.index == along_memory ? std::vector{turn, part, step} : std::vector{part, turn, step};
    const Expr position = positions[loop.index] = flatten(indices_of(order), extents_of(order));
    if (!same_value(product(extents_of(order)), loop.extent)) is_inside = both(is_inside, less(position, loop.extent));
  }
  parted.value = choose(is_inside, ir::substitute(whole.term, positions), ir::number(0, sum->type));
  const std::vector<ir::Loop> loops = joined(serial, unrolled);
  for (const ir::Loop& loop : std::views::reverse(loops))
    parted.value = ir::reduce(ir::Op::Sum, loop.index, loop.extent, parted.value);
  return parted;
}

// Each thread stores its sums beside its neighbour's, and the nest itself only adds them.
void sum_in_parts(Program& program, const Stencil& stencil, int run, StencilLaunches& launches) {
  const Expr sum = outer_reductions(stencil.nest)[0];
  const ir::Loop& along_memory = stencil.places[0];
  const PartedSum parted = part_sum(program, sum, along_memory.index, run, launches.work);
  std::vector<ir::Loop> before = stencil.taps;
  std::vector<ir::Loop> after;
  for (const ir::Loop& row : stencil.nest.rows) {
    if (!is_loop_of(stencil.taps, row.index)) (row.index == along_memory.index ? after : before).push_back(row);
  }
  const ir::Loop part = program.add_loop(product(extents_of(parted.parts)));
  const int partial = program.add_temporary("partial", sum->type, extents_of(joined(joined(before, {part}), after)));
  const auto at = [&](const Expr& number) { return joined(joined(indices_of(before), {number}), indices_of(after)); };
  const Store store{partial, at(flatten(indices_of(parted.parts), extents_of(parted.parts))), parted.value};
  launches.work.nest = {joined(joined(before, parted.parts), after), {{.stores = {store}}}};

  const Expr total = ir::reduce(ir::Op::Sum, part.index, part.extent, program.read(partial, at(ir::index(part.index))));
  launches.after = {joined(before, after), stencil.nest.phases};
  transform(*launches.after, [&](const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) { return ir::equal(expr, sum) ? total : nullptr; });
  });
}

}  // namespace

std::vector<int> channel_spans(const Stencil& stencil) {
  std::vector<int> spans = {1};
  int64_t whole = 1;
  for (const auto& [row, length] : free_channels(stencil)) {
    for (int span = 2; whole * span <= kMostChannelsOfThread; ++span) {
      if (length % span == 0) spans.push_back(static_cast<int>(whole * span));
    }
    whole = std::min<int64_t>(whole * length, kMostChannelsOfThread);
  }
  return spans;
}

StencilLaunches launches_of(Program& program, const Stencil& stencil, const StencilTiling& tiling) {
  StencilLaunches launches{.work = {stencil.nest, {}, tiling.threads, std::vector<int64_t>(program.sizes.size(), 1)}};
  TiledStencil& work = launches.work;
  const std::array spans = {tiling.vector, tiling.unroll, tiling.planes};
  for (size_t i = 0; i < stencil.places.size(); ++i) work.spans[stencil.places[i].index] = spans[i];
  assume_round_rows(program, stencil.places[0].index, tiling.vector, work);
  Bounds bounds(program);
  if (stencil.sums_places()) {
    span_taps(stencil.taps, tiling.depth, bounds, work);
    span_channels(stencil, tiling.channels, work);
    sum_in_parts(program, stencil, tiling.run, launches);
  } else {
    for (const Expr& reduction : outer_reductions(stencil.nest))
      span_taps(NestedReduction(reduction).loops, tiling.depth, bounds, work);
    turn_small_tensors(program, stencil.places[0].index, launches);
  }
  return launches;
}

}  // namespace tilewright::schedules
