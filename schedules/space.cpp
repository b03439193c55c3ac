#include "schedules/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "schedules/plan_builder.h"
#include "schedules/schedule.h"

namespace tilewright {
namespace {

using namespace schedules;

constexpr size_t kShortList = 12;

// A configuration names every step, and takes as many times longer to compile. So the more steps there are, the fewer
// alternatives are offered: their total length would otherwise grow as the square of the operator's.
constexpr size_t kMostCandidates = 1200;
constexpr size_t kFewestCandidates = 2 * kShortList;
constexpr size_t kStepsOfAllCandidates = 3 * kMostCandidates;
constexpr size_t kMostStepsWithNeighbours = 8;

// A schedule with one choice changed.
struct Variation {
  double microseconds;
  const Schedule* base;
  size_t step;
  const StepSpace::Choice* choice;  // Null for no change.

  Config config() const { return choice ? base->with(step, *choice).config() : base->config(); }
};

std::vector<Config> best_configs(std::vector<Variation> variations, size_t most) {
  std::ranges::stable_sort(variations, {}, &Variation::microseconds);
  std::vector<Config> configs;
  for (size_t i = 0; i < std::min(variations.size(), most); ++i) configs.push_back(variations[i].config());
  return configs;
}

// Varies one step at a time around the model's best; refinement combines what helps.
void add_candidates(const Schedule& best, const SizePoint& point, std::vector<Variation>& found) {
  const std::deque<StepSpace>& steps = best.layout->steps;
  const double total = best.estimate(point);
  found.push_back({total, &best, 0, nullptr});
  if (steps.empty()) return;
  const size_t count = std::clamp(kStepsOfAllCandidates / steps.size(), kFewestCandidates, kMostCandidates);
  const size_t share = std::max<size_t>(count / steps.size(), 2);
  for (size_t step : best.slowest_steps(count, point)) {
    const double own = steps[step].estimate(best.choices[step], point);
    const std::span shortlist = steps[step].shortlist(point);
    for (const auto& [choice, time] : shortlist.first(std::min(shortlist.size(), share))) {
      if (choice != best.choices[step]) found.push_back({total + (time - own), &best, step, &choice});
    }
  }
}

}  // namespace

struct Space::Steps {
  Problem problem;
  std::vector<std::unique_ptr<Layout>> tuned;
  mutable std::once_flag general_made;
  mutable std::unique_ptr<Layout> general_layout;
  mutable std::mutex mutex;
  mutable std::map<std::string, std::unique_ptr<Layout>> not_regrouped;  // By name, made when first needed.

  const Layout& general() const {
    std::call_once(general_made, [&] { general_layout = make_layout(problem, "any"); });
    return *general_layout;
  }

  Schedule find(const Config& config) const {
    Knobs wanted = config.knobs;
    const auto named = wanted.extract(kLayoutKnob);
    const std::string name = named ? named.mapped() : "dense";
    try {
      return find_in(layout_named(name), wanted);
    } catch (const UserError&) {
      if (auto found = find_without_regrouping(name, wanted)) return *found;
      throw;
    }
  }

  const Layout& layout_named(const std::string& name) const {
    if (name == "any") return general();
    for (const auto& layout : tuned) {
      if (layout->name == name) return *layout;
    }
    throw UserError(fmt::format("--config: there is no layout={} here; choose dense{} or any", name,
                                tuned.size() > 1 ? ", block" : ""));
  }

  std::optional<Schedule> find_without_regrouping(const std::string& name, const Knobs& wanted) const {
    if (name != "dense" && name != "block" && name != "any") return std::nullopt;
    const std::lock_guard lock(mutex);
    if (!not_regrouped.contains(name)) not_regrouped[name] = make_layout(problem, name, false);
    try {
      return not_regrouped[name] ? std::optional(find_in(*not_regrouped[name], wanted)) : std::nullopt;
    } catch (const UserError&) {
      return std::nullopt;
    }
  }
};

Space::Space(Problem problem) {
  auto steps = std::make_unique<Steps>();
  steps->problem = std::move(problem);
  for (const char* name : {"dense", "block"}) {
    if (auto layout = make_layout(steps->problem, name)) steps->tuned.push_back(std::move(layout));
  }
  steps_ = std::move(steps);
}

Space::~Space() = default;

const Problem& Space::problem() const { return steps_->problem; }

std::vector<Config> Space::candidates(int level, const SizePoint& point) const {
  std::vector<Schedule> bests;
  for (const auto& layout : steps_->tuned) bests.push_back(best_at(*layout, point));
  // Where one block is expected to keep up, it has no rivals: timing a graph hides what each launch costs the CPU.
  const bool one_block_suffices = bests.back().estimate(point) < bests[0].estimate(point);
  std::vector<Variation> found;
  for (size_t i = one_block_suffices ? 1 : 0; i < bests.size(); ++i) add_candidates(bests[i], point, found);
  return best_configs(std::move(found), level == 2 ? SIZE_MAX : level == 1 ? kShortList : 1);
}

std::vector<Config> Space::neighbours(const Config& config, const SizePoint& point) const {
  const Schedule centre = steps_->find(config);
  std::deque<StepSpace::Choice> choices;
  std::vector<Variation> found;
  for (size_t step : centre.slowest_steps(kMostStepsWithNeighbours, point)) {
    for (const StepSpace::Choice& choice : centre.layout->steps[step].neighbours(centre.choices[step], point)) {
      found.push_back({centre.with(step, choice).estimate(point), &centre, step, &choices.emplace_back(choice)});
    }
  }
  return best_configs(std::move(found), SIZE_MAX);
}

double Space::estimate(const Config& config, const SizePoint& point) const {
  return steps_->find(config).estimate(point);
}

Config Space::general() const { return complete({{{kLayoutKnob, "any"}}}); }

Config Space::complete(const Config& partial) const {
  return partial.knobs.empty() ? candidates(0, steps_->tuned[0]->program.largest_sizes())[0]
                               : steps_->find(partial).config();
}

Compiled Space::compile(const Config& config) const {
  const Schedule schedule = steps_->find(config);
  planning::Program program = schedule.layout->program;
  return schedules::compile(program, schedule.launches(program));
}

std::string Space::emit(const Config& config, Stage stage) const {
  if (stage == Stage::Ir) return ir::to_string(problem().op);
  const Schedule schedule = steps_->find(config);
  planning::Program program = schedule.layout->program;
  return schedules::emit(program, schedule.launches(program), stage);
}

}  // namespace tilewright
