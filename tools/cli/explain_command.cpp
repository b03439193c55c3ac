#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/error.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/cli/stored_operator.h"
#include "tuner/common/keys.h"
#include "tuner/input/shape.h"

namespace tilewright::cli {
namespace {

std::vector<LaunchSummary> explain_candidate(const Arguments& arguments, const NamedOperator& named) {
  const tuner::Job job = tuner::job_for_problem(named.subject, named.op, arguments.settings);
  const SizePoint point = tuner::legal_cells(job).back().point;
  const Space space(job.problem);
  const Config wanted = Config::parse(arguments.setting("config"));
  const Config config =
      wanted.knobs.empty() ? space.candidates(0, point).front() : space.complete(what_applies(space, wanted));
  spdlog::info("{} on {}: {}", job.title(), job.problem.target.name(), config.text());
  return space.explain(config, point);
}

// The largest sizes that both the interval and `wanted` hold, if there are any.
std::optional<SizePoint> highest_within(const ir::Operator& op, const std::string& interval, const tuner::Box& wanted) {
  tuner::Box box = tuner::parse_box(op.sizes, interval);
  for (size_t i = 0; i < box.size(); ++i) {
    box[i] = {std::max(box[i].min, wanted[i].min), std::min(box[i].max, wanted[i].max)};
    if (box[i].min > box[i].max) return std::nullopt;
  }
  return tuner::highest_corner(box);
}

// Of the latest tuning that serves any of the sizes, the winner for the largest. A size may be left out.
std::vector<LaunchSummary> explain_winner(const Arguments& arguments, const NamedOperator& named) {
  const ir::Operator& op = named.op;
  open_stored(arguments.database(), named, {});
  tuner::SizeBindings sizes = tuner::parse_shape(arguments.setting("shape"));
  for (const std::string& size : op.sizes) sizes.emplace(size, SizeRange{0, plan::kMaxExtent});
  const tuner::Box wanted = tuner::bind_sizes(op.sizes, sizes);
  const std::string target = arguments.setting("target");

  const std::vector<tuner::Winner> winners =
      tuner::winners_of_operator(*tuner::open_for_reading(arguments.database()), op.name, tuner::types_text(op));
  const tuner::Winner* chosen = nullptr;
  SizePoint point;
  for (const tuner::Winner& winner : winners) {
    if (chosen && chosen->tuning != winner.tuning) break;
    if (!target.empty() && Target::parse(target).name() != winner.target.name()) continue;
    const std::optional<SizePoint> highest = highest_within(op, winner.interval, wanted);
    if (!highest || (chosen && *highest < point)) continue;
    chosen = &winner;
    point = *highest;
  }
  if (!chosen) {
    throw UserError(
        fmt::format("{0} has no winner of {1} for these sizes{2}; `tilewright db best {1} --db {0}` lists them",
                    arguments.database(), op.name, target.empty() ? "" : " and this target"));
  }
  spdlog::info("the winner for {} on {}: {}", chosen->interval, chosen->target.name(), chosen->config.text());
  if (chosen->roofline_percent) {
    spdlog::info("it took {} us at {}, {:.3g}% of the roofline", tuner::display(chosen->p50_us), chosen->timed_at,
                 *chosen->roofline_percent);
  }
  return explain_launches(chosen->problem(op), chosen->config, point);
}

}  // namespace

std::vector<LaunchSummary> explain_launches(const Problem& problem, const Config& config, const SizePoint& point) {
  const Space space(problem);
  if (!space.fits(config)) {
    spdlog::warn("{} was tuned by a version that had other launches, and these are the closest now; tune it again",
                 problem.op.name);
  }
  return space.explain(config, point);
}

void explain(const Arguments& arguments) {
  const NamedOperator named = find_named(arguments);
  require_text(named, "explain");
  const bool asks_for_candidate = arguments.settings.contains("config") || arguments.settings.contains("allow-atomics");
  const bool is_stored = arguments.names_database || (!named.stored_content.empty() && !asks_for_candidate);
  const std::vector<LaunchSummary> launches = (is_stored ? explain_winner : explain_candidate)(arguments, named);
  fmt::print("{}", tuner::format_table(tuner::launch_table(launches), arguments.format));
}

}  // namespace tilewright::cli
