#include "schedules/released_configs.h"

#include <algorithm>
#include <set>

namespace tilewright::schedules {
namespace {

using Names = std::set<std::string>;

const Names kReleasedFamilies = {"pointwise",  "rows",       "columns", "contraction", "block",
                                 "sequential", "masked",     "private", "sorted",      "fixed_point",
                                 "atomic",     "last_write", "scan",    "jump"};

const Names kReleasedKnobs = {"family", "vector",    "threads",   "lanes",  "unroll",     "depth", "share",
                              "cache",  "warm",      "parts",     "run",    "radix",      "swap",  "tile_m",
                              "tile_n", "tile_k",    "stages",    "store",  "warpgroups", "split", "lead",
                              "evict",  "cluster_m", "cluster_n", "overlap"};

// Whether knobs without steps' numbers read as someone's own choice for this very step, and not as a listing.
bool is_written_for(const StepSpace& step, const Knobs& wanted) {
  const std::map<std::string, Names> offered = step.knobs_by_family();
  const auto is_released = [](const auto& family) { return kReleasedFamilies.contains(family.first); };
  const auto exists = [&](const auto& knob) { return step.has_knob(knob.first); };
  if (!std::ranges::all_of(offered, is_released) || !std::ranges::all_of(wanted, exists)) return false;
  if (!wanted.contains(kFamilyKnob)) return true;
  const auto family = offered.find(wanted.at(kFamilyKnob));
  return family != offered.end() && std::ranges::any_of(family->second, [&](const std::string& knob) {
           return kReleasedKnobs.contains(knob) && !wanted.contains(knob);
         });
}

}  // namespace

bool may_be_released(const Layout& layout, const Knobs& wanted) {
  const auto offers_atomics = [](const StepSpace& step) { return step.knobs_by_family().contains("atomic"); };
  const bool had_atomics = layout.program.allow_atomics || std::ranges::any_of(layout.steps, offers_atomics);
  const auto is_released = [&](const auto& knob) {
    const std::string name = split_knob(knob.first).second;
    if (name != kFamilyKnob) return kReleasedKnobs.contains(name);
    return kReleasedFamilies.contains(knob.second) && (had_atomics || knob.second != "atomic");
  };
  return std::ranges::all_of(wanted, is_released) &&
         (layout.steps.size() != 1 || !is_written_for(layout.steps[0], wanted));
}

}  // namespace tilewright::schedules
