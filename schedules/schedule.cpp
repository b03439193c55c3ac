#include "schedules/schedule.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

#include "compiler/planning/column_sums.h"
#include "compiler/planning/group_products.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/preambles.h"
#include "compiler/planning/scatters.h"
#include "compiler/reference/parallel.h"
#include "schedules/families/families.h"

namespace tilewright::schedules {
namespace {

// The search for a scatter's last writes grows as the square of its items. Beside sweeps, no layout without it
// competes.
constexpr int64_t kMostSearchedItems = 32768;
constexpr int64_t kMostSearchedItemsBesideSweeps = 2048;

using Finder = StepSpace::Choice (StepSpace::*)(const Knobs&, const SizePoint&) const;

Schedule choose_in(const Layout& layout, const Knobs& wanted, Finder finder) {
  std::vector<Knobs> by_step(layout.steps.size());
  for (const auto& [name, value] : wanted) {
    if (const auto [number, knob] = split_knob(name); number >= 1 && number <= by_step.size()) {
      by_step[number - 1][knob] = value;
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
  const SizePoint point = layout.program.largest_sizes();
  Schedule found{&layout, {}};
  for (size_t step = 0; step < by_step.size(); ++step)
    found.choices.push_back((layout.steps[step].*finder)(by_step[step], point));
  return found;
}

// Spares other operators the planning. A product with a preamble has two reductions too.
bool may_have_sweeps(const Problem& problem) {
  int reductions = 0;
  bool has_half =
      std::ranges::any_of(problem.op.tensors, [](const ir::Tensor& tensor) { return is_half(tensor.type); });
  for (const ir::Statement& statement : problem.op.statements) {
    for_each_node(statement, [&](const ir::Expr& expr) {
      reductions += ir::is_reduction(expr->op) ? 1 : 0;
      has_half = has_half || (expr->op == ir::Op::Cast && is_half(expr->cast_type));
    });
  }
  return !problem.target.is_host() && has_half && reductions > 1;
}

// Null if no family serves one of the steps.
std::unique_ptr<Layout> with_steps(std::unique_ptr<Layout> layout, const std::vector<planning::Step>& steps) {
  layout->program.freeze();
  for (const planning::Step& step : steps) {
    if (!layout->steps.emplace_back(layout->program, step).is_served()) return nullptr;
  }
  return layout;
}

std::unique_ptr<Layout> lay_out_column_sums(const Problem& problem, bool merges_parameter_axes) {
  if (problem.target.is_host() || !planning::may_have_column_sums(problem.op)) return nullptr;
  auto layout = std::make_unique<Layout>(Layout{"fused", planning::Program(problem, true), {}});
  planning::Program& program = layout->program;
  program.merges_parameter_axes = merges_parameter_axes;
  const std::vector<planning::Step> steps = planning::group_with_column_sums(program, planning::normalize(program));
  return steps.empty() ? nullptr : with_steps(std::move(layout), steps);
}

std::unique_ptr<Layout> lay_out(const Problem& problem, const std::string& name, bool merges_parameter_axes,
                                bool sweeps) {
  const bool is_grouped = name == "grouped";
  const bool fuses_scatters = name == "fused" && planning::may_have_scatters(problem.op);
  const bool fuses_chains =
      (name == "fused" || name == "any") && !problem.target.is_host() && planning::may_have_chains(problem.op);
  const bool folds_preambles = name == "fused" && problem.target.capability >= 90 && may_have_sweeps(problem);
  if (name == "fused" && !sweeps && !fuses_scatters && !fuses_chains && !folds_preambles) return nullptr;
  if (sweeps && !may_have_sweeps(problem)) return nullptr;
  if (is_grouped && (problem.target.is_host() || !planning::may_have_groups(problem.op))) return nullptr;
  auto layout = std::make_unique<Layout>(Layout{name, planning::Program(problem, name != "any"), {}});
  planning::Program& program = layout->program;
  program.merges_parameter_axes = merges_parameter_axes;
  planning::Totals totals;
  ir::Statements statements = planning::normalize(program, sweeps ? &totals : nullptr, is_grouped);
  if (!is_grouped) planning::narrow_copied_lets(program, statements, [&](int let) { return !totals.contains(let); });
  const bool has_chunks = sweeps && program.dense && planning::chunk_products(program, statements, totals);
  const auto block = name == "block" ? as_one_block(program, statements) : std::nullopt;
  if ((name == "block" && !block) || (sweeps && totals.empty() && !has_chunks)) return nullptr;
  if (fuses_scatters)
    planning::drop_replaced_writes(program, statements, sweeps ? kMostSearchedItemsBesideSweeps : kMostSearchedItems);
  const auto group = is_grouped     ? planning::group_products
                     : fuses_chains ? planning::group_with_chains
                                    : planning::group_into_steps;
  std::vector<planning::Step> steps = group(program, statements, totals);
  const bool has_scatters = fuses_scatters && planning::nest_scatters(program, statements, steps);
  const auto is_chain = [](const planning::Step& step) { return std::holds_alternative<planning::Chain>(step); };
  const bool has_preambles = folds_preambles && planning::fold_preambles(program, steps);
  if (name == "fused" && !sweeps && !has_scatters && !has_preambles && std::ranges::none_of(steps, is_chain))
    return nullptr;
  if (is_grouped && steps.empty()) return nullptr;
  if (block && steps.size() <= 1) return nullptr;
  if (block) steps = {*block};
  return with_steps(std::move(layout), steps);
}

}  // namespace

std::unique_ptr<Layout> make_layout(const Problem& problem, const std::string& name, bool merges_parameter_axes) {
  auto layout = lay_out(problem, name, merges_parameter_axes, name == "fused");
  if (name == "fused" && !layout) layout = lay_out(problem, name, merges_parameter_axes, false);
  if (name == "fused" && !layout) return lay_out_column_sums(problem, merges_parameter_axes);
  const bool may_sweep_too = name == "any" || (name == "grouped" && layout);
  auto fused = may_sweep_too ? lay_out(problem, name, merges_parameter_axes, true) : nullptr;
  if (!fused) return layout;
  const SizePoint point = layout->program.largest_sizes();
  return std::move(best_at(*fused, point).estimate(point) < best_at(*layout, point).estimate(point) ? fused : layout);
}

double largest_let_bytes(const Layout& layout, const SizePoint& point) {
  planning::Bounds bounds(layout.program, point);
  double most = 0;
  for (const StepSpace& step : layout.steps) {
    const planning::Nest nest = planning::as_nest(step.step());
    for (const planning::Phase& phase : nest.phases) {
      for (const planning::Store& store : phase.stores) {
        const ir::Tensor& tensor = layout.program.tensor(store.tensor);
        if (tensor.role == ir::Role::Let) most = std::max(most, bounds.most(tensor.shape) * bits_of(tensor.type) / 8);
      }
    }
  }
  return most;
}

Config Schedule::config() const {
  Config config;
  if (layout->name != "dense") config.knobs[kLayoutKnob] = layout->name;
  for (size_t step = 0; step < choices.size(); ++step) {
    const std::string prefix = choices.size() > 1 ? std::to_string(step + 1) + "." : "";
    layout->steps[step].add_knobs(choices[step], prefix, config.knobs);
  }
  return config;
}

double Schedule::estimate(const SizePoint& point) const {
  double total = 0;
  for (size_t step = 0; step < choices.size(); ++step) total += layout->steps[step].estimate(choices[step], point);
  return total;
}

std::vector<size_t> Schedule::slowest_steps(size_t count, const SizePoint& point) const {
  std::vector<size_t> steps(choices.size());
  std::iota(steps.begin(), steps.end(), 0);
  std::ranges::stable_sort(steps, std::greater(),
                           [&](size_t step) { return layout->steps[step].estimate(choices[step], point); });
  steps.resize(std::min(steps.size(), count));
  std::ranges::sort(steps);
  return steps;
}

Schedule Schedule::with(size_t step, const StepSpace::Choice& choice) const {
  Schedule changed = *this;
  changed.choices[step] = choice;
  return changed;
}

Launches Schedule::launches(planning::Program& program) const {
  Launches all;
  for (const auto& [family, setting] : choices) all = planning::joined(std::move(all), family->build(setting, program));
  return all;
}

Schedule best_at(const Layout& layout, const SizePoint& point) {
  Schedule best{&layout, std::vector<StepSpace::Choice>(layout.steps.size())};
  // A step can rank on several cores by itself, so only many steps are dealt out.
  constexpr int64_t kStepsInTask = 4;
  reference::parallel_for(std::ssize(layout.steps), kStepsInTask, [&](int64_t begin, int64_t end) {
    for (int64_t step = begin; step < end; ++step) best.choices[step] = layout.steps[step].shortlist(point)[0].choice;
  });
  return best;
}

Schedule find_in(const Layout& layout, const Knobs& wanted) { return choose_in(layout, wanted, &StepSpace::find); }

Schedule closest_in(const Layout& layout, const Knobs& wanted) {
  size_t steps = 0;
  for (const auto& [name, value] : wanted) steps = std::max(steps, split_knob(name).first);
  Knobs kept = wanted;
  if (steps != layout.steps.size())
    std::erase_if(kept, [](const auto& knob) { return split_knob(knob.first).first > 0; });
  return choose_in(layout, kept, &StepSpace::closest);
}

std::pair<size_t, std::string> split_knob(const std::string& name) {
  size_t number = 0;
  const char* dot = std::from_chars(name.data(), name.data() + name.size(), number).ptr;
  return *dot == '.' && number > 0 ? std::pair(number, std::string(dot + 1)) : std::pair(size_t{0}, name);
}

}  // namespace tilewright::schedules
