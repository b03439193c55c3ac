// A whole operator's schedule: how it is cut into steps, and a choice for each.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "compiler/config.h"
#include "schedules/step_space.h"

namespace tilewright::schedules {

// `layout=fused` has sweeps where `dense` stores products; `layout=grouped` sorts rows by the weights that data chooses
// for them; `layout=block` runs a small operator in one block; `layout=any` gives up contiguity and alignment.
inline constexpr const char* kLayoutKnob = "layout";

// One way to cut the operator into steps.
struct Layout {
  std::string name;
  planning::Program program;
  std::deque<StepSpace> steps;
};

// Null where the operator has no such layout. `problem` must outlive it.
std::unique_ptr<Layout> make_layout(const Problem& problem, const std::string& name, bool merges_parameter_axes = true);

double largest_let_bytes(const Layout& layout, const SizePoint& point);

struct Schedule {
  const Layout* layout;
  std::vector<StepSpace::Choice> choices;

  Config config() const;
  double estimate(const SizePoint& point) const;
  // At most `count` of them, in the order in which they run.
  std::vector<size_t> slowest_steps(size_t count, const SizePoint& point) const;
  Schedule with(size_t step, const StepSpace::Choice& choice) const;
  // Adds their temporaries to `program`, a copy of the layout's.
  Launches launches(planning::Program& program) const;
};

Schedule best_at(const Layout& layout, const SizePoint& point);
// A knob without a step's number applies to each step that has it. A UserError says why there is no such schedule.
Schedule find_in(const Layout& layout, const Knobs& wanted);
// The schedule that agrees with the most of `wanted`. Numbers count only if they are of as many steps as there are.
Schedule closest_in(const Layout& layout, const Knobs& wanted);

// A step's number, or 0 for none, and the rest of a knob's name.
std::pair<size_t, std::string> split_knob(const std::string& name);

}  // namespace tilewright::schedules
