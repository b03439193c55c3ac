// Windows that slide, without tensor cores: each thread loads a box of elements once, for a box of results.
#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/common/machine.h"
#include "schedules/families/families.h"
#include "schedules/stencil/stencil_cost.h"
#include "schedules/stencil/stencil_plan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

// Longer code is slow to compile, and leaves the cache of instructions.
constexpr double kLongestStencilCode = 3000;
constexpr double kMostStencilRegisters = 200;
// One accumulator takes no more terms than those of other families, which keeps a long sum's precision.
constexpr double kMostStencilTerms = 8192;
constexpr int64_t kMostUnrolledTaps = 256;
// A window that tensor cores could take is left to them beyond this many terms.
constexpr double kTermsForTensorCores = 64;
// The model of `columns` overlooks spills and guards, so it should not win where both seem to wait for memory.
constexpr double kShareOfEstimate = 0.9;
constexpr double kSmallLaunchMicroseconds = 1.8;

// Powers of two, and what divides a short axis evenly.
std::vector<int> spans_along(const Program& program, const ir::Loop& place, int most, bool has_vectors) {
  const int64_t length = Bounds(program).most(place.extent);
  std::vector<int> spans = {1};
  for (int span = 2; span <= most; ++span) {
    const bool is_round = (span & (span - 1)) == 0;
    const bool fills = constant_of(place.extent) && length % span == 0 && length % 8 != 0;
    if (is_round ? span < 2 * length : fills && (!has_vectors || span == length)) spans.push_back(span);
  }
  return spans;
}

// Each unrolls one more tap whole, or a piece of a long last one.
std::set<int> depths_for(const Program& program, const std::vector<ir::Loop>& taps) {
  Bounds bounds(program);
  std::set<int> depths;
  for (int piece : {8, 16, 32}) {
    if (bounds.most(taps.back().extent) > 2 * piece) depths.insert(piece);
  }
  for (auto tap = taps.end(); tap != taps.begin();) {
    const double terms = bounds.most(ir::extents_of({--tap, taps.end()}));
    if (terms <= kMostUnrolledTaps) depths.insert(std::max(static_cast<int>(terms), 1));
  }
  return depths;
}

class StencilFamily : public FamilyOf<StencilTiling> {
 public:
  StencilFamily(const Program& program, Program own, Stencil stencil, Nest nest)
      : FamilyOf("stencil", program), own_(std::move(own)), stencil_(std::move(stencil)), nest_(std::move(nest)) {
    const std::array<Knob<StencilTiling>, 3> spans = {
        {{"vector", &StencilTiling::vector}, {"unroll", &StencilTiling::unroll}, {"planes", &StencilTiling::planes}}};
    for (size_t i = 0; i < stencil_.places.size(); ++i)
      knobs_.emplace_back(spans[i]).values = spans_along(program, stencil_.places[i],
                                                         i == 0   ? 16
                                                         : i == 1 ? 8
                                                                  : 4,
                                                         i == 0);
    std::set<int> depths = stencil_.sums_places() ? depths_for(program, stencil_.taps) : std::set<int>();
    for (const ir::Expr& reduction : stencil_.sums_places() ? std::vector<ir::Expr>() : outer_reductions(stencil_.nest))
      depths.merge(depths_for(program, NestedReduction(reduction).loops));
    knobs_.push_back({"depth", &StencilTiling::depth, {depths.begin(), depths.end()}});
    if (stencil_.sums_places()) knobs_.push_back({"run", &StencilTiling::run, {1, 2, 4, 8, 16, 32, 64, 128}});
    knobs_.push_back({"threads", &StencilTiling::threads, {128, 64, 256}, {}, true, true});
  }

 private:
  const char* object_to(const StencilTiling& tiling) const override {
    Program scratch = own_;
    const StencilLaunches parts = launches_of(scratch, stencil_, tiling);
    Bounds bounds(scratch);
    std::vector<ir::Expr> counts;
    for (const ir::Loop& row : parts.work.nest.rows) counts.push_back(parts.work.count(row));
    if (bounds.most(counts) > plan::kMaxExtent) return "the threads would be too many to number";
    if (parts.after && partial_bytes(scratch, parts, bounds) > 0x1p30) return "the threads' sums would be too many";
    const StencilEffort effort(scratch, parts.work, scratch.largest_sizes());
    if (effort.code > kLongestStencilCode) return "the unrolled code would be too large";
    if (effort.registers > kMostStencilRegisters) return "the windows do not fit the registers";
    return effort.terms > kMostStencilTerms ? "a thread's sums would be too long" : nullptr;
  }

  static double partial_bytes(const Program& program, const StencilLaunches& parts, Bounds& bounds) {
    const ir::Tensor& partial = program.tensor(parts.work.nest.phases[0].stores[0].tensor);
    return bounds.most(partial.shape) * unit_bytes(partial.type);
  }

  Model model_at(const SizePoint& point) const override {
    return [this, point](const StencilTiling& tiling) {
      Program scratch = own_;
      const StencilLaunches parts = launches_of(scratch, stencil_, tiling);
      const double time = kShareOfEstimate * stencil_microseconds(scratch, parts.work, point) +
                          kSmallLaunchMicroseconds * static_cast<double>(parts.before.size());
      if (!parts.after) return time;
      Bounds bounds(scratch, point);
      return time + kSmallLaunchMicroseconds +
             partial_bytes(scratch, parts, bounds) / Machine(scratch.target).bytes_per_microsecond;
    };
  }

  Launches launches(const StencilTiling& tiling, Program& program) const override {
    // Matching adds indices, which earlier steps may have taken for themselves by now.
    const StencilLaunches parts = launches_of(program, *match_stencil(program, nest_), tiling);
    Launches all;
    for (const Nest& nest : parts.before) all.push_back(launch_of(program, nest));
    all.push_back(parts.work);
    if (parts.after) all.push_back(launch_of(program, *parts.after));
    return all;
  }

  Program own_;  // With the indices of `stencil_`.
  Stencil stencil_;
  Nest nest_;
};

}  // namespace

void add_stencil(const Program& program, const Nest& nest, Families& families) {
  if (program.target.is_host() || !program.dense) return;
  Program own = program;
  std::optional<Stencil> stencil = match_stencil(own, nest);
  if (!stencil) return;
  const auto is_long = [&](const ir::Expr& reduction) {
    return Bounds(own).most(extents_of(NestedReduction(reduction).loops)) > kTermsForTensorCores;
  };
  const bool has_product = std::ranges::count(families, "contraction", &Family::name) > 0;
  if (has_product && std::ranges::any_of(outer_reductions(stencil->nest), is_long)) return;
  families.push_back(std::make_unique<StencilFamily>(program, std::move(own), std::move(*stencil), nest));
}

}  // namespace tilewright::schedules
