#include "schedules/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "compiler/planning/normalize.h"
#include "schedules/families/families.h"
#include "schedules/plan_builder.h"
#include "schedules/step_space.h"
#include "schedules/tiling/tiling_model.h"

namespace tilewright {
namespace {

using namespace schedules;

// `layout=any` gives up contiguity and alignment; `layout=block` runs a small operator in one block.
constexpr const char* kLayoutKnob = "layout";
constexpr size_t kShortList = 12;
// The steps share this many. Each candidate names every step, so a list for each would grow as their square.
constexpr size_t kMostCandidates = 1200;

// One way to cut the operator into steps.
struct Layout {
  std::string name;
  planning::Program program;
  std::deque<StepSpace> steps;

  std::string prefix(size_t step) const { return steps.size() > 1 ? fmt::format("{}.", step + 1) : ""; }
};

// A choice for each step.
struct Schedule {
  const Layout* layout;
  std::vector<StepSpace::Choice> choices;

  Config config() const {
    Config config;
    if (layout->name != "dense") config.knobs[kLayoutKnob] = layout->name;
    for (size_t step = 0; step < choices.size(); ++step) {
      for (const auto& [name, value] : layout->steps[step].knobs_of(choices[step]))
        config.knobs[layout->prefix(step) + name] = value;
    }
    return config;
  }

  double estimate(const SizePoint& point) const {
    double total = 0;
    for (size_t step = 0; step < choices.size(); ++step) total += layout->steps[step].estimate(choices[step], point);
    return total;
  }

  Schedule with(size_t step, const StepSpace::Choice& choice) const {
    Schedule changed = *this;
    changed.choices[step] = choice;
    return changed;
  }

  Launches launches(planning::Program& program) const {
    Launches all;
    for (const auto& [family, setting] : choices) all = planning::joined(all, family->build(setting, program));
    return all;
  }
};

std::unique_ptr<Layout> make_layout(const Problem& problem, const std::string& name) {
  auto layout = std::make_unique<Layout>(Layout{name, planning::Program(problem, name != "any"), {}});
  planning::normalize(layout->program);
  std::vector<planning::Step> steps = planning::group_into_steps(layout->program);
  if (name == "block") {
    const auto block = steps.size() > 1 ? as_one_block(layout->program) : std::nullopt;
    if (!block) return nullptr;
    steps = {*block};
  }
  for (const planning::Step& step : steps) layout->steps.emplace_back(layout->program, step);
  return layout;
}

Schedule best_at(const Layout& layout, const SizePoint& point) {
  Schedule best{&layout, {}};
  for (const StepSpace& step : layout.steps) best.choices.push_back(step.shortlist(point)[0].choice);
  return best;
}

// A knob without a step's number applies to each step that has it.
Schedule find_in(const Layout& layout, const Knobs& wanted) {
  std::vector<Knobs> by_step(layout.steps.size());
  for (const auto& [name, value] : wanted) {
    size_t number = 0;
    const char* dot = std::from_chars(name.data(), name.data() + name.size(), number).ptr;
    if (*dot == '.' && number >= 1 && number <= by_step.size()) {
      by_step[number - 1][dot + 1] = value;
      continue;
    }
    bool is_used = false;
    for (size_t step = 0; step < by_step.size(); ++step) {
      if (!layout.steps[step].has_knob(name)) continue;
      by_step[step].emplace(name, value);
      is_used = true;
    }
    // The first step's refusal lists the knobs that exist.
    if (!is_used && !by_step.empty()) by_step[0][name] = value;
  }
  Schedule found{&layout, {}};
  for (size_t step = 0; step < by_step.size(); ++step)
    found.choices.push_back(layout.steps[step].find(by_step[step], largest_sizes(layout.program)));
  return found;
}

// Varies one step at a time around the model's best; refinement combines what helps.
void add_candidates(const Layout& layout, const SizePoint& point, std::vector<std::pair<double, Schedule>>& found) {
  const Schedule best = best_at(layout, point);
  const double total = best.estimate(point);
  found.emplace_back(total, best);
  for (size_t step = 0; step < layout.steps.size(); ++step) {
    const double own = layout.steps[step].estimate(best.choices[step], point);
    auto shortlist = layout.steps[step].shortlist(point);
    shortlist.resize(std::min(shortlist.size(), std::max<size_t>(kMostCandidates / layout.steps.size(), 2)));
    for (const auto& [choice, time] : shortlist) {
      if (choice != best.choices[step]) found.emplace_back(total + (time - own), best.with(step, choice));
    }
  }
}

}  // namespace

struct Space::Steps {
  Problem problem;
  std::vector<std::unique_ptr<Layout>> tuned;
  mutable std::once_flag general_made;
  mutable std::unique_ptr<Layout> general_layout;

  const Layout& general() const {
    std::call_once(general_made, [&] { general_layout = make_layout(problem, "any"); });
    return *general_layout;
  }

  Schedule find(const Config& config) const {
    Knobs wanted = config.knobs;
    const auto named = wanted.extract(kLayoutKnob);
    if (named && named.mapped() == "any") return find_in(general(), wanted);
    for (const auto& layout : tuned) {
      if (layout->name == (named ? named.mapped() : "dense")) return find_in(*layout, wanted);
    }
    throw UserError(fmt::format("--config: there is no layout={} here; choose dense{} or any", named.mapped(),
                                tuned.size() > 1 ? ", block" : ""));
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
  std::vector<std::pair<double, Schedule>> found;
  // Where one block is expected to keep up, it has no rivals: timing a graph hides what each launch costs the CPU.
  const auto& layouts = steps_->tuned;
  const bool one_block_suffices =
      best_at(*layouts.back(), point).estimate(point) < best_at(*layouts[0], point).estimate(point);
  for (size_t i = one_block_suffices ? 1 : 0; i < layouts.size(); ++i) add_candidates(*layouts[i], point, found);
  std::ranges::stable_sort(found, {}, &std::pair<double, Schedule>::first);
  std::vector<Config> configs;
  for (size_t i = 0; i < (level == 2 ? found.size() : std::min(found.size(), level == 1 ? kShortList : 1)); ++i) {
    configs.push_back(found[i].second.config());
  }
  return configs;
}

std::vector<Config> Space::neighbours(const Config& config, const SizePoint& point) const {
  const Schedule centre = steps_->find(config);
  std::vector<Schedule> found;
  for (size_t step = 0; step < centre.choices.size(); ++step) {
    for (const StepSpace::Choice& choice : centre.layout->steps[step].neighbours(centre.choices[step], point))
      found.push_back(centre.with(step, choice));
  }
  std::multimap<double, const Schedule*> order;
  for (const Schedule& schedule : found) order.emplace(schedule.estimate(point), &schedule);
  std::vector<Config> configs;
  for (const auto& [time, schedule] : order) configs.push_back(schedule->config());
  return configs;
}

double Space::estimate(const Config& config, const SizePoint& point) const {
  return steps_->find(config).estimate(point);
}

Config Space::general() const { return complete({{{kLayoutKnob, "any"}}}); }

Config Space::complete(const Config& partial) const {
  return partial.knobs.empty() ? candidates(0, largest_sizes(steps_->tuned[0]->program))[0]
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
