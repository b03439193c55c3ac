#include "schedules/product/patches.h"

#include <cmath>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/nested_products.h"
#include "compiler/planning/quotients.h"
#include "schedules/product/operand_sources.h"
#include "schedules/product/window_copy.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A wider side keeps the tensor cores busy as it is.
constexpr double kWidestPatchedSide = 32;
// Patches that made it twice as wide were timed, and were slower.
constexpr double kSideWithPatches = 64;
// With fewer, preparing the weights costs more than it spares.
constexpr double kFewestPatchedPlaces = 256;
// Of those without patches.
constexpr double kMostLoadsLeft = 0.8;
// For the guards of patches that overhang an axis.
constexpr double kOverhangFactor = 1.1;

// A place and a tap that meet as `stride * place + tap`, or `stride * place - tap`.
struct SlidingAxis {
  ir::Loop place;
  ir::Loop tap;
  int64_t stride;
  bool is_flipped;

  Expr reach(const Expr& places) const { return (places - 1) * stride + tap.extent; }
  // From a tap to its distance from the window's start, and back.
  Expr directed(const Expr& position) const { return is_flipped ? tap.extent - 1 - position : position; }
};

struct NarrowConvolution {
  Expr sum;
  NestedProduct product;
  int windowed;  // The side with the windows.
  bool sums_places = false;
  double places = 0;
  std::vector<SlidingAxis> axes;  // Those along which a patch may extend.
};

// Cutting such a loop would leave scraps of the results, or of the operand without windows.
bool runs_along_memory(const Nest& nest, const NarrowConvolution& found, const ir::Loop& place) {
  if (!found.sums_places) return place.index == nest.rows.back().index;
  return ir::any_node(found.product.operands[1 - found.windowed], [&](const Expr& read) {
    return is_read(read) && !read->operands.empty() && ir::uses_index(read->operands.back(), place.index);
  });
}

std::optional<NarrowConvolution> match_narrow_convolution(const Program& program, const Nest& nest) {
  const std::vector<Expr> sums = row_reductions(program, nest);
  if (nest.phases.size() != 1 || !nest.phases[0].spread.empty() || sums.size() != 1) return std::nullopt;
  const auto product = match_nested_product(program, sums[0], nest.rows);
  if (!product || !is_half(product->type)) return std::nullopt;
  const auto looped = [&](int side) {
    return LoopedOperand{product->operands[side], product->sides[side], product->depth};
  };
  NarrowConvolution found{sums[0], *product, has_windows(program, looped(0)) ? 0 : 1};
  Bounds bounds(program);
  if (has_windows(program, looped(1 - found.windowed)) ||
      bounds.most(extents_of(product->sides[1 - found.windowed])) > kWidestPatchedSide) {
    return std::nullopt;
  }
  const std::vector<WindowAxis> windows = overlapping_axes(program, looped(found.windowed));
  found.sums_places = sums_places(program, windows);
  found.places = bounds.most(extents_of(found.sums_places ? product->depth : product->sides[found.windowed]));
  if (found.places < kFewestPatchedPlaces) return std::nullopt;
  const int place = found.sums_places ? 1 : 0;
  for (const auto& [loops, steps] : windows) {
    if (std::abs(steps[1 - place]) == 1 && constant_of(loops[1 - place].extent) &&
        !runs_along_memory(nest, found, loops[place])) {
      found.axes.push_back({loops[place], loops[1 - place], std::abs(steps[place]), steps[1] < 0});
    }
  }
  return found;
}

// Of the windows, in whole lines of a tile, and up to a factor that is the same for all patches.
double loads_with(const Program& program, const NarrowConvolution& found, const Patch& patch) {
  Bounds bounds(program);
  double window =
      bounds.most(extents_of(found.sums_places ? found.product.sides[found.windowed] : found.product.depth));
  double patches = 1;
  for (const SlidingAxis& axis : found.axes) {
    const int side = patch.sides.at(axis.place.index);
    window = window / static_cast<double>(bounds.most(axis.tap.extent)) *
             static_cast<double>(bounds.most(axis.reach(ir::integer(side))));
    const int64_t length = bounds.most(axis.place.extent);
    patches *= static_cast<double>(ceil_div(length, side)) * (length % side == 0 ? 1 : kOverhangFactor);
  }
  return patches * std::ceil(window / widest_line(found.product.type));
}

// The first has one place. The copy engine can step from each patch to the next.
std::vector<Patch> all_patches(const std::vector<SlidingAxis>& axes, double most_places) {
  std::vector<Patch> patches(1);
  for (const SlidingAxis& axis : axes) {
    for (Patch patch : std::exchange(patches, {})) {
      int& side = patch.sides[axis.place.index] = 1;
      do {
        patches.push_back(patch);
      } while (++side * axis.stride <= plan::kLongestPixelStep && patch.places() <= most_places);
    }
  }
  return patches;
}

void replace_loop(std::vector<ir::Loop>& loops, const ir::Loop& old, const ir::Loop& fresh) {
  std::ranges::replace_if(loops, [&](const ir::Loop& loop) { return loop.index == old.index; }, fresh);
}

Expr sum_over(const std::vector<ir::Loop>& loops, Expr term) {
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop)
    term = ir::reduce(ir::Op::Sum, loop->index, loop->extent, term);
  return term;
}

class Patcher {
 public:
  Patcher(Program& program, const Nest& nest, NarrowConvolution found, const Patch& patch)
      : program_(program), nest_(nest), found_(std::move(found)), rows_(nest.rows), depth_(found_.product.depth) {
    for (const SlidingAxis& axis : found_.axes) {
      if (const int side = patch.sides.at(axis.place.index); side > 1) cut(axis, side);
    }
  }

  std::optional<PatchedNest> patched() {
    Bounds bounds(program_);
    bounds.bind(joined(joined(rows_, depth_), members_));
    const auto moved = [&](const Expr& expr) {
      return with_plain_indices(ir::substitute(ir::substitute(expr, taps_), places_), bounds);
    };
    std::array<Expr, 2> operands = found_.product.operands;
    for (int side = 0; side < 2; ++side) {
      const GuardedSum own{.term = moved(operands[side])};
      Masks guards = masks_of(moved(side == found_.windowed ? is_in_some_window_
                                    : found_.sums_places    ? is_place_
                                                            : is_tap_));
      std::erase_if(guards, [&](const Expr& guard) { return own.is_implied(program_, guard); });
      operands[side] = guarded(guards, own.term);
    }
    if (!loops_used(operands[found_.windowed], members_).empty()) return std::nullopt;
    // The members go before the channels, which then still run along memory.
    const int channel = found_.product.sides[1 - found_.windowed][0].index;
    if (found_.sums_places)
      rows_.insert(std::ranges::find(rows_, channel, &ir::Loop::index), members_.begin(), members_.end());
    const Expr total = ir::cast(found_.sum->type, sum_over(depth_, operands[0] * operands[1]));
    return found_.sums_places ? with_sums_for_each_member(total) : with_results_for_each_member(total);
  }

 private:
  void cut(const SlidingAxis& axis, int side) {
    const ir::Loop patch = program_.add_loop(ceil_div(axis.place.extent, side));
    const ir::Loop member = members_.emplace_back(program_.add_loop(ir::integer(side)));
    const ir::Loop wide = program_.add_loop(axis.reach(member.extent));
    const Expr start = ir::index(member.index) * axis.stride;
    places_[axis.place.index] = ir::index(patch.index) * side + ir::index(member.index);
    taps_[axis.tap.index] = axis.directed(ir::index(wide.index) - start);
    wide_taps_[wide.index] = axis.directed(ir::index(axis.tap.index)) + start;
    is_tap_ = both(is_tap_, in_range({taps_[axis.tap.index]}, {axis.tap.extent}));
    if (!same_value(patch.extent * side, axis.place.extent)) {
      is_place_ = both(is_place_, less(ir::index(axis.place.index), axis.place.extent));
      // What no window covers may be NaN.
      const Expr position = ir::index(patch.index) * (side * axis.stride) + ir::index(wide.index);
      is_in_some_window_ = both(is_in_some_window_, less(position, axis.reach(axis.place.extent)));
    }
    replace_loop(found_.sums_places ? depth_ : rows_, axis.place, patch);
    replace_loop(found_.sums_places ? rows_ : depth_, axis.tap, wide);
    if (!found_.sums_places) rows_.insert(std::ranges::find(rows_, patch.index, &ir::Loop::index) + 1, member);
  }

  Nest with_sum(const Expr& total) const {
    Nest nest = nest_;
    transform(nest, [&](const Expr& root) {
      return replace_outermost(root, [&](const Expr& expr) {
        return ir::equal(expr, found_.sum) ? total * found_.product.factor : nullptr;
      });
    });
    return nest;
  }

  PatchedNest with_results_for_each_member(const Expr& total) const {
    Nest nest{rows_, with_sum(total).phases};
    for (Store& store : nest.phases[0].stores) store.guard = both(store.guard, is_place_);
    transform(nest, [&](const Expr& root) { return ir::substitute(root, places_); });
    return {nest, std::nullopt};
  }

  std::optional<PatchedNest> with_sums_for_each_member(const Expr& total) {
    if (rows_.size() >= plan::kMaxRank) return std::nullopt;
    const int sums = program_.add_temporary("patch_sums", total->type, extents_of(rows_));
    const Expr own = ir::substitute(program_.read(sums, indices_of(rows_)), wide_taps_);
    return PatchedNest{{rows_, {{.stores = {{sums, indices_of(rows_), total}}}}}, with_sum(sum_over(members_, own))};
  }

  Program& program_;
  const Nest& nest_;
  NarrowConvolution found_;
  std::vector<ir::Loop> rows_;
  std::vector<ir::Loop> depth_;
  std::vector<ir::Loop> members_;  // The places within a patch.
  std::map<int, Expr> places_;     // The written indices in terms of the new ones,
  std::map<int, Expr> taps_;
  std::map<int, Expr> wide_taps_;  // and the taps of the larger window in terms of the written ones.
  Expr is_place_ = ir::boolean(true);
  Expr is_tap_ = ir::boolean(true);
  Expr is_in_some_window_ = ir::boolean(true);
};

}  // namespace

int Patch::places() const {
  int count = 1;
  for (const auto& [index, side] : sides) count *= side;
  return count;
}

std::optional<Patch> patch_for(const Program& program, const Nest& nest) {
  const auto found = match_narrow_convolution(program, nest);
  if (!found) return std::nullopt;
  const double channels = Bounds(program).most(extents_of(found->product.sides[1 - found->windowed]));
  const auto loads = [&](const Patch& patch) { return loads_with(program, *found, patch); };
  // The windows stay the larger operand.
  const double most_places = std::sqrt((found->places - 1) / channels);
  const std::vector<Patch> patches = all_patches(found->axes, std::min(kSideWithPatches / channels, most_places));
  const Patch best =
      std::ranges::min(patches, {}, [&](const Patch& patch) { return std::pair(loads(patch), patch.places()); });
  return loads(best) < kMostLoadsLeft * loads(patches[0]) ? std::optional(best) : std::nullopt;
}

std::optional<PatchedNest> in_patches(Program& program, const Nest& nest, const Patch& patch) {
  if (patch.places() == 1) return PatchedNest{nest, std::nullopt};
  return Patcher(program, nest, *match_narrow_convolution(program, nest), patch).patched();
}

}  // namespace tilewright::schedules
