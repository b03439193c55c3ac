// Windows that slide, without tensor cores: each thread loads a box of elements once, for a box of results.
#include <algorithm>
#include <array>
#include <map>
#include <mutex>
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
// A window that tensor cores could take is left to them beyond this many terms. So is the gradient of its weights
// beyond this many pairs of channels in a group.
constexpr double kTermsForTensorCores = 64;
constexpr double kPairsForTensorCores = 64;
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

// What the rules and the estimate need of a tiling's launches, which are slow to plan.
struct StencilSurvey {
  StencilEffort effort;
  int small_launches = 0;
  double partial_bytes = 0;
};

using SurveyKey = std::pair<std::array<int, 6>, SizePoint>;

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
    if (const std::vector<int> channels = channel_spans(stencil_); channels.size() > 1)
      knobs_.push_back({"channels", &StencilTiling::channels, channels});
    if (stencil_.sums_places()) knobs_.push_back({"run", &StencilTiling::run, {1, 2, 4, 8, 16, 32, 64, 128}});
    knobs_.push_back({"threads", &StencilTiling::threads, {128, 64, 256}, {}, true, true});
  }

 private:
  const char* object_to(const StencilTiling& tiling) const override {
    const StencilSurvey& survey = survey_of(tiling, own_.largest_sizes());
    if (survey.effort.boxes > plan::kMaxExtent) return "the threads would be too many to number";
    if (survey.partial_bytes > 0x1p30) return "the threads' sums would be too many";
    if (survey.effort.code > kLongestStencilCode) return "the unrolled code would be too large";
    if (survey.effort.registers > kMostStencilRegisters) return "the windows do not fit the registers";
    return survey.effort.terms > kMostStencilTerms ? "a thread's sums would be too long" : nullptr;
  }

  Model model_at(const SizePoint& point) const override {
    return [this, point](const StencilTiling& tiling) {
      const StencilSurvey& survey = survey_of(tiling, point);
      return kShareOfEstimate * stencil_microseconds(own_.target, survey.effort, tiling.threads) +
             kSmallLaunchMicroseconds * survey.small_launches +
             survey.partial_bytes / Machine(own_.target).bytes_per_microsecond;
    };
  }

  const StencilSurvey& survey_of(const StencilTiling& tiling, const SizePoint& point) const {
    const SurveyKey key{{tiling.vector, tiling.unroll, tiling.planes, tiling.depth, tiling.channels, tiling.run},
                        point};
    const std::scoped_lock lock(mutex_);
    if (const auto known = surveys_.find(key); known != surveys_.end()) return known->second;
    Program scratch = own_;
    const StencilLaunches parts = launches_of(scratch, stencil_, tiling);
    StencilSurvey survey{{scratch, parts.work, point}, static_cast<int>(parts.before.size()) + (parts.after ? 1 : 0)};
    if (parts.after) {
      const ir::Tensor& partial = scratch.tensor(parts.work.nest.phases[0].stores[0].tensor);
      survey.partial_bytes = Bounds(scratch, point).most(partial.shape) * unit_bytes(partial.type);
    }
    return surveys_.emplace(key, survey).first->second;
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
  mutable std::mutex mutex_;
  mutable std::map<SurveyKey, StencilSurvey> surveys_;
};

bool fills_tensor_cores(const Program& program, const Stencil& stencil) {
  double pairs = 1;
  for (const Stencil::Channels& channels : stencil.channels) pairs *= static_cast<double>(channels.length);
  if (stencil.sums_places()) return pairs > kPairsForTensorCores;
  return std::ranges::any_of(outer_reductions(stencil.nest), [&](const ir::Expr& reduction) {
    return Bounds(program).most(extents_of(NestedReduction(reduction).loops)) > kTermsForTensorCores;
  });
}

}  // namespace

void add_stencil(const Program& program, const Nest& nest, Families& families) {
  if (program.target.is_host() || !program.dense) return;
  Program own = program;
  std::optional<Stencil> stencil = match_stencil(own, nest);
  if (!stencil) return;
  const bool has_product = std::ranges::count(families, "contraction", &Family::name) > 0;
  if (has_product && fills_tensor_cores(own, *stencil)) return;
  families.push_back(std::make_unique<StencilFamily>(program, std::move(own), std::move(*stencil), nest));
}

}  // namespace tilewright::schedules
