#include "schedules/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <span>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "compiler/one_plan.h"
#include "compiler/waits.h"
#include "schedules/common/machine.h"
#include "schedules/explain.h"
#include "schedules/plan_builder.h"
#include "schedules/released_configs.h"
#include "schedules/schedule.h"

namespace tilewright {
namespace {

using namespace schedules;

constexpr size_t kShortList = 12;
// A layout that the model puts this far behind another is left out.
constexpr double kLayoutSlack = 3;
// So is a `dense` that stores a let this large, and several times any of another, unless it is much the faster.
constexpr double kHugeLetBytes = 1 << 30;
constexpr double kMuchFaster = 1.5;

// A configuration names every step, and takes as many times longer to compile. So the more steps there are, the fewer
// alternatives are offered: their total length would otherwise grow as the square of the operator's.
constexpr size_t kMostCandidates = 1200;
constexpr size_t kFewestCandidates = 2 * kShortList;
constexpr size_t kStepsOfAllCandidates = 3 * kMostCandidates;
constexpr size_t kMostStepsWithNeighbours = 8;

// Steps with one setting and about one estimate, such as the layers of a stack or the chunks of a product, are varied
// together. A change to one of many would be lost in the noise.
constexpr size_t kFewestTwins = 3;
constexpr double kTwinSlack = 1.06;
// Of the average step's time. No change to a step under this could be measured.
constexpr double kNegligibleShare = 0.01;

using Twins = std::vector<size_t>;

bool have_same_knobs(const Family& a, const Family& b) {
  return a.name() == b.name() && std::ranges::equal(a.choices(), b.choices(), [](const auto& x, const auto& y) {
           return x.knob == y.knob && x.values == y.values;
         });
}

// The twins of each of `steps` that matters, and is no twin of an earlier one. It stands first among them.
std::vector<Twins> twins_of(const Schedule& base, const std::vector<size_t>& steps, const SizePoint& point) {
  const auto estimate = [&](size_t step) { return base.layout->steps[step].estimate(base.choices[step], point); };
  std::vector<Twins> all;
  std::vector<bool> is_taken(base.choices.size());
  for (size_t step : steps) {
    if (is_taken[step]) continue;
    Twins& twins = all.emplace_back(1, step);
    for (size_t other = 0; other < base.choices.size(); ++other) {
      if (other == step || is_taken[other] || base.choices[other].setting != base.choices[step].setting) continue;
      const double ratio = estimate(other) / estimate(step);
      if (std::max(ratio, 1 / ratio) < kTwinSlack &&
          have_same_knobs(*base.choices[step].family, *base.choices[other].family))
        twins.push_back(other);
    }
    if (twins.size() < kFewestTwins) twins.resize(1);
    for (size_t twin : twins) is_taken[twin] = true;
  }
  const double negligible = kNegligibleShare * base.estimate(point) / static_cast<double>(base.choices.size());
  std::erase_if(all, [&](const Twins& twins) { return estimate(twins[0]) < negligible; });
  return all;
}

// A schedule with one choice changed.
struct Variation {
  double microseconds;
  const Schedule* base;
  std::shared_ptr<const Twins> steps;
  const StepSpace::Choice* choice;  // Of the first step; null for no change.

  Schedule schedule() const {
    if (!choice) return *base;
    Schedule changed = base->with(steps->front(), *choice);
    if (choice->family != base->choices[steps->front()].family) return changed;
    for (size_t twin : *steps) {
      if (!changed.choices[twin].family->objection(choice->setting)) changed.choices[twin].setting = choice->setting;
    }
    return changed;
  }
};

std::vector<Config> best_configs(std::vector<Variation> variations, size_t most) {
  std::ranges::stable_sort(variations, {}, &Variation::microseconds);
  std::vector<Config> configs;
  for (size_t i = 0; i < std::min(variations.size(), most); ++i) configs.push_back(variations[i].schedule().config());
  return configs;
}

// Varies one step at a time around the model's best; refinement combines what helps.
void add_candidates(const Schedule& best, const SizePoint& point, std::vector<Variation>& found) {
  const std::deque<StepSpace>& steps = best.layout->steps;
  const double total = best.estimate(point);
  found.push_back({total, &best, nullptr, nullptr});
  if (steps.empty()) return;
  const size_t count = std::clamp(kStepsOfAllCandidates / steps.size(), kFewestCandidates, kMostCandidates);
  const std::vector<Twins> groups = twins_of(best, best.slowest_steps(count, point), point);
  const size_t share = std::max<size_t>(count / std::max<size_t>(groups.size(), 1), 2);
  for (const Twins& group : groups) {
    const auto twins = std::make_shared<const Twins>(group);
    const size_t step = group.front();
    const double own = steps[step].estimate(best.choices[step], point);
    const std::span shortlist = steps[step].shortlist(point);
    for (const auto& [choice, time] : shortlist.first(std::min(shortlist.size(), share))) {
      if (choice != best.choices[step]) found.push_back({total + (time - own), &best, twins, &choice});
    }
  }
}

bool multiplies_merged_axes(const planning::Program& program, const Launch& launch) {
  const auto* product = std::get_if<TiledProduct>(&launch);
  return product && std::ranges::any_of(accesses_of(program, product->nest), [&](const ir::Expr& access) {
           return program.storage(access->id).place == planning::Place::Parameter &&
                  access->operands.size() < program.tensor(program.owner(access->id)).shape.size();
         });
}

// The best schedule of each layout that is worth searching. The first layout is `dense`.
std::vector<Schedule> promising_bests(const std::vector<std::unique_ptr<Layout>>& layouts, const SizePoint& point) {
  const Layout& dense = *layouts[0];
  const double let_bytes = largest_let_bytes(dense, point);
  std::vector<Schedule> bests;
  double limit = INFINITY;  // Of the estimate of `dense`.
  for (size_t i = 1; i < layouts.size(); ++i) {
    const double own = bests.emplace_back(best_at(*layouts[i], point)).estimate(point);
    const bool spares_room = let_bytes > std::max(kHugeLetBytes, kLayoutSlack * largest_let_bytes(*layouts[i], point));
    limit = std::min(limit, own * (spares_room ? 1 / kMuchFaster : kLayoutSlack));
  }
  // Ranking products takes seconds, and writing and reading one let may be too slow already.
  if (2 * let_bytes / Machine(dense.program.target).bytes_per_microsecond <= limit) {
    if (Schedule best = best_at(dense, point); best.estimate(point) <= limit)
      bests.insert(bests.begin(), std::move(best));
  }
  double least = INFINITY;
  for (const Schedule& best : bests) least = std::min(least, best.estimate(point));
  std::erase_if(bests, [&](const Schedule& best) { return best.estimate(point) > kLayoutSlack * least; });
  return bests;
}

}  // namespace

struct Space::Steps {
  Problem problem;
  std::vector<std::unique_ptr<Layout>> tuned;
  mutable std::once_flag general_made;
  mutable std::unique_ptr<Layout> general_layout;
  mutable std::once_flag unmerged_made;
  mutable std::unique_ptr<Layout> unmerged_layout;

  const Layout& general() const {
    std::call_once(general_made, [&] { general_layout = make_layout(problem, "any"); });
    return *general_layout;
  }

  const Layout& unmerged() const {
    std::call_once(unmerged_made, [&] { unmerged_layout = make_layout(problem, "dense", false); });
    return *unmerged_layout;
  }

  // `fits` is cleared where a released configuration can be followed only in part.
  Schedule find(const Config& config, bool* fits = nullptr) const {
    Knobs wanted = with_waits(config, {}).knobs;
    const auto take = [&](const char* knob, const char* otherwise) {
      const auto named = wanted.extract(knob);
      return named ? named.mapped() : otherwise;
    };
    const std::string name = take(kLayoutKnob, "dense");
    const std::string views = take(kViewsKnob, "");
    if (!views.empty() && (name == "any" || std::ranges::count(kViewKinds, views) == 0)) {
      throw UserError(fmt::format("--config: there is no views={} here; choose {}, and not with layout=any", views,
                                  fmt::join(kViewKinds, " or ")));
    }
    if (views == kUnmergedViews && name == "dense") return closest_in(unmerged(), wanted);
    for (const char* other : {"grouped", "fused"}) {
      if (const auto found = config.knobs.contains(kLayoutKnob) ? std::nullopt : find_instead(other, wanted))
        return *found;
    }
    const bool has_lost_block = name == "block" && !tuned_layout(name) && !problem.target.is_host();
    const Layout& layout = has_lost_block ? *tuned[0] : layout_named(name);
    try {
      if (!has_lost_block) return find_in(layout, wanted);
    } catch (const UserError&) {
      if (!may_be_released(layout, wanted)) throw;
    }
    if (fits) *fits = false;
    return closest_in(layout, wanted);
  }

  // Knobs that name no layout, and are no whole schedule of `dense`, may be meant for another.
  std::optional<Schedule> find_instead(const std::string& name, const Knobs& wanted) const {
    const auto attempt = [&](const Layout* layout) -> std::optional<Schedule> {
      try {
        return layout ? std::optional(find_in(*layout, wanted)) : std::nullopt;
      } catch (const UserError&) {
        return std::nullopt;
      }
    };
    const auto other = attempt(tuned_layout(name));
    const auto dense = other ? attempt(tuned[0].get()) : std::nullopt;
    const SizePoint point = tuned[0]->program.largest_sizes();
    return dense && (dense->config().knobs == wanted || dense->estimate(point) < other->estimate(point)) ? std::nullopt
                                                                                                         : other;
  }

  const Layout* tuned_layout(const std::string& name) const {
    const auto found = std::ranges::find(tuned, name, &Layout::name);
    return found == tuned.end() ? nullptr : found->get();
  }

  const Layout& layout_named(const std::string& name) const {
    if (const Layout* layout = name == "any" ? &general() : tuned_layout(name)) return *layout;
    std::vector<std::string> names;
    for (const auto& layout : tuned) names.push_back(layout->name);
    throw UserError(
        fmt::format("--config: there is no layout={} here; choose {} or any", name, fmt::join(names, ", ")));
  }

  std::pair<planning::Program, Launches> launches(const Config& config) const {
    const Schedule schedule = find(config);
    planning::Program program = schedule.layout->program;
    Launches all = schedule.launches(program);
    program.takes_views = config.knobs.contains(kViewsKnob);
    return {std::move(program), std::move(all)};
  }
};

Space::Space(Problem problem) {
  require_one_plan(problem.op, "one plan");
  auto steps = std::make_unique<Steps>();
  steps->problem = std::move(problem);
  for (const char* name : {"dense", "fused", "grouped", "block"}) {
    if (auto layout = make_layout(steps->problem, name)) steps->tuned.push_back(std::move(layout));
  }
  steps_ = std::move(steps);
}

Space::~Space() = default;

const Problem& Space::problem() const { return steps_->problem; }

std::vector<Config> Space::candidates(int level, const SizePoint& point) const {
  std::vector<Schedule> bests = promising_bests(steps_->tuned, point);
  // Where one block is expected to keep up, it has no rivals: timing a graph hides what each launch costs the CPU.
  const auto fastest = std::ranges::min_element(bests, {}, [&](const Schedule& best) { return best.estimate(point); });
  if (fastest->layout->name == "block") bests = {*fastest};
  std::vector<Variation> found;
  for (const Schedule& best : bests) add_candidates(best, point, found);
  return best_configs(std::move(found), level == 2 ? SIZE_MAX : level == 1 ? kShortList : 1);
}

std::vector<Config> Space::neighbours(const Config& config, const SizePoint& point) const {
  const Schedule centre = steps_->find(config);
  std::deque<StepSpace::Choice> choices;
  std::vector<Variation> found;
  for (const Twins& group : twins_of(centre, centre.slowest_steps(kMostStepsWithNeighbours, point), point)) {
    const auto twins = std::make_shared<const Twins>(group);
    const size_t step = group.front();
    for (const StepSpace::Choice& choice : centre.layout->steps[step].neighbours(centre.choices[step], point)) {
      found.push_back({centre.with(step, choice).estimate(point), &centre, twins, &choices.emplace_back(choice)});
    }
  }
  return best_configs(std::move(found), SIZE_MAX);
}

double Space::estimate(const Config& config, const SizePoint& point) const {
  return steps_->find(config).estimate(point);
}

Config Space::general() const { return complete({{{kLayoutKnob, "any"}}}); }

std::vector<Config> Space::for_views(const Config& config) const {
  if (config.knobs.contains(kViewsKnob)) return {};
  const auto [program, launches] = steps_->launches(config);
  bool has_strides = false;
  for (int id = 0; id < program.tensor_count() && program.dense; ++id) {
    if (program.storage(id).place == planning::Place::Parameter && program.tensor(id).shape.size() > 1)
      has_strides = true;
  }
  const bool has_merged_axes =
      std::ranges::any_of(launches, [&](const Launch& launch) { return multiplies_merged_axes(program, launch); });
  std::vector<Config> siblings;
  if (has_strides) siblings.push_back(config.with(kViewsKnob, kAlignedViews));
  if (has_merged_axes && !config.knobs.contains(kLayoutKnob))
    siblings.push_back(config.with(kViewsKnob, kUnmergedViews));
  return siblings;
}

Config Space::complete(const Config& partial) const {
  if (partial.knobs.empty()) return candidates(0, steps_->tuned[0]->program.largest_sizes())[0];
  Config config = steps_->find(partial).config();
  for (const char* knob : {kViewsKnob, kWaitKnob}) {
    if (partial.knobs.contains(knob)) config.knobs[knob] = partial.knobs.at(knob);
  }
  if (partial.knobs.contains(kWaitKnob)) {
    plan::Plan outline{.launches = std::vector<plan::Launch>(steps_->launches(config).second.size())};
    apply_waits(config, outline);
  }
  return config;
}

bool Space::fits(const Config& partial) const {
  bool fits = true;
  if (!partial.knobs.empty()) steps_->find(partial, &fits);
  return fits;
}

std::vector<LaunchSummary> Space::explain(const Config& config, const SizePoint& point) const {
  return schedules::explain(steps_->find(config), point);
}

Compiled Space::compile(const Config& config, std::vector<lowering::LoweredKernel>* kernels) const {
  const auto [program, launches] = steps_->launches(config);
  Compiled compiled = schedules::compile(program, launches, kernels);
  apply_waits(config, compiled.plan);
  return compiled;
}

std::string Space::emit(const Config& config, Stage stage) const {
  if (stage == Stage::Ir) return ir::to_string(problem().op);
  const auto [program, launches] = steps_->launches(config);
  return schedules::emit(program, launches, stage);
}

}  // namespace tilewright
