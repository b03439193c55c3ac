#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "compiler/error.h"
#include "compiler/model/cut.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/cli/stored_operator.h"
#include "tuner/common/keys.h"
#include "tuner/database/models.h"
#include "tuner/input/shape.h"
#include "tuner/model/pieces.h"
#include "tuner/report/model_profile.h"

namespace tilewright::cli {
namespace {

void print_launches(const std::vector<LaunchSummary>& launches, const Arguments& arguments) {
  fmt::print("{}", tuner::format_table(tuner::launch_table(launches), arguments.format));
}

// For a program the launches say it all, and a file holds one table.
void print_profile(const tuner::ModelProfile& profile, const Arguments& arguments) {
  spdlog::info("{}", profile.summary());
  fmt::print("{}", tuner::format_table(profile.launches(), arguments.format));
  if (arguments.format.empty() || arguments.format == "table")
    fmt::print("\n{}", tuner::format_table(profile.pieces(), arguments.format));
}

tuner::ModelProfile profile_candidates(const tuner::Job& job, const SizePoint& point) {
  const model::Cut cut = model::cut(job.problem);
  std::vector<tuner::PieceJob> pieces;
  tuner::add_pieces(job, cut, pieces);
  return {cut.model, point, [&](const std::string& name, const SizePoint& sizes) {
            const auto is_it = [&](const tuner::PieceJob& piece) { return piece.job.problem.op.name == name; };
            const Problem& problem = std::ranges::find_if(pieces, is_it)->job.problem;
            const Space space(problem);
            return tuner::profile_of(problem.op, space.explain(space.candidates(0, sizes).front(), sizes));
          }};
}

void explain_candidate(const Arguments& arguments, const NamedOperator& named) {
  tuner::Job job = tuner::job_for_problem(named.subject, named.op, arguments.settings);
  job.settings = arguments.settings;
  const SizePoint point = tuner::legal_cells(job).back().point;
  if (tuner::is_to_be_cut(named.op, job.settings)) return print_profile(profile_candidates(job, point), arguments);
  const Space space(job.problem);
  const Config wanted = Config::parse(arguments.setting("config"));
  const Config config =
      wanted.knobs.empty() ? space.candidates(0, point).front() : space.complete(what_applies(space, wanted));
  spdlog::info("{} on {}: {}", job.title(), job.problem.target.name(), config.text());
  print_launches(space.explain(config, point), arguments);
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
void explain_winner(const Arguments& arguments, const NamedOperator& named) {
  const ir::Operator& op = named.op;
  open_stored(arguments.database(), named, {});
  tuner::SizeBindings sizes = tuner::parse_shape(arguments.setting("shape"));
  for (const std::string& size : op.sizes) sizes.emplace(size, SizeRange{0, plan::kMaxExtent});
  const tuner::Box wanted = tuner::bind_sizes(op.sizes, sizes);
  const std::string target = arguments.setting("target");

  const auto database = tuner::open_for_reading(arguments.database());
  const std::vector<tuner::Winner> winners = tuner::winners_of_operator(*database, op.name, tuner::types_text(op));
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
  if (const std::optional<plan::Model> model = tuner::read_model(*database, chosen->tuning))
    return print_profile({*model, point, tuner::stored_profiler(*database, chosen->target, explain_launches)},
                         arguments);
  spdlog::info("the winner for {} on {}: {}", chosen->interval, chosen->target.name(), chosen->config.text());
  if (chosen->roofline_percent) {
    spdlog::info("it took {} us at {}, {:.3g}% of the roofline", tuner::display(chosen->p50_us), chosen->timed_at,
                 *chosen->roofline_percent);
  }
  print_launches(explain_launches(chosen->problem(op), chosen->config, point), arguments);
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
  const bool asks_for_candidate =
      std::ranges::any_of(std::array{"config", "allow-atomics", "cut"},
                          [&](const char* name) { return arguments.settings.contains(name); });
  const bool is_stored = arguments.names_database || (!named.stored_content.empty() && !asks_for_candidate);
  (is_stored ? explain_winner : explain_candidate)(arguments, named);
}

}  // namespace tilewright::cli
