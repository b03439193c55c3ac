// `check`, `space` and `compile`.
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "runtime/plan/describe.h"
#include "schedules/space.h"
#include "tools/cli/commands.h"
#include "tools/cli/compiler_candidates.h"
#include "tuner/database/table.h"
#include "tuner/input/files.h"

namespace tilewright::cli {
namespace {

// As in the search, knobs that no listed candidate has are completed with defaults.
std::vector<Config> allowed_at(const SizePoint& point, const Space& space, const tuner::Job& job) {
  std::vector<Config> configs = space.candidates(job.level, point);
  for (const Config& restriction : job.restrictions) {
    const auto fits = [&](const Config& config) { return tuner::matches(config, restriction); };
    if (std::ranges::none_of(configs, fits)) configs.push_back(space.complete(restriction));
  }
  std::erase_if(configs, [&](const Config& config) { return !job.allows(config); });
  return configs;
}

void add_parameters(const plan::Signature& signature, tuner::Table& table) {
  constexpr const char* kRoles[] = {"input", "const", "inout", "output", "scalar"};
  for (const plan::Parameter& parameter : signature.parameters) {
    table.rows.push_back({signature.name, parameter.name, kRoles[static_cast<int>(parameter.role)],
                          std::string(name_of(parameter.type)), describe_shape(parameter, signature),
                          parameter.optional});
  }
}

}  // namespace

Config what_applies(const Space& space, const Config& wanted) {
  if (space.fits(wanted)) return wanted;
  const Config closest = space.complete(wanted);
  Config kept;
  Config ignored;
  for (const auto& knob : wanted.knobs) (tuner::matches(closest, {{knob}}) ? kept : ignored).knobs.insert(knob);
  spdlog::warn(
      "--config: ignoring {}, which no longer applies to {} or is illegal here; `tilewright space` lists what does",
      ignored.text(), space.problem().op.name);
  return kept;
}

void check(const Arguments& arguments) {
  const bool names_operators = !arguments.format.empty() || arguments.settings.contains("type");
  tuner::Table table{{"operator", "parameter", "role", "type", "shape", "optional"}};
  for (const std::string& word : arguments.words) {
    const std::vector<ir::Operator> operators =
        names_operators ? std::vector{load_operator(word, parse_type_bindings(arguments.setting("type")))}
                        : language::check_all(language::self_contained(language::read_source(word)));
    if (operators.empty()) fmt::print("{} is well formed, and has no operator\n", word);
    for (const ir::Operator& op : operators) {
      if (arguments.format.empty()) {
        fmt::print("{}: {} is well formed\n", word, op.name);
      } else {
        add_parameters(ir::signature_of(op), table);
      }
    }
  }
  if (!arguments.format.empty()) fmt::print("{}", tuner::format_table(table, arguments.format));
}

void space(const Arguments& arguments) {
  tuner::Job job = tuner::with_settings(tuner::job_for_problem(arguments.settings), arguments.settings).front();
  const Space space(job.problem);
  for (Config& restriction : job.restrictions) restriction = what_applies(space, restriction);

  tuner::Table table{{"config", "estimate_us", "at"}};
  std::set<Config> listed;
  const std::vector<tuner::Cell> cells = tuner::legal_cells(job);
  for (auto cell = cells.rbegin(); cell != cells.rend(); ++cell) {
    if (!cell->is_anchor) continue;
    for (const Config& config : allowed_at(cell->point, space, job)) {
      if (!listed.insert(config).second) continue;
      table.rows.push_back(
          {config.text(), space.estimate(config, cell->point), tuner::shape_text(job.problem.op.sizes, cell->point)});
    }
  }
  fmt::print("{}", tuner::format_table(table, arguments.format));
  spdlog::info("{} candidates", table.rows.size());
}

void compile(const Arguments& arguments) {
  static const std::map<std::string, Stage> kStages = {{"ir", Stage::Ir},     {"tiles", Stage::Tiles},
                                                       {"stmt", Stage::Stmt}, {"llvm", Stage::Llvm},
                                                       {"ptx", Stage::Ptx},   {"cubin", Stage::Cubin}};
  const Stage stage = kStages.at(arguments.emit);
  if (stage == Stage::Cubin && arguments.output.empty() && isatty(STDOUT_FILENO)) {
    throw UserError("a cubin is not text; name a file with -o");
  }
  const tuner::Job job = tuner::job_for_problem(arguments.settings);
  tuner::refuse_overwriting(arguments.output, job.subject.source.source.path);
  const Space space(job.problem);
  const Config config = space.complete(what_applies(space, Config::parse(arguments.setting("config"))));
  spdlog::info("config: {}", config.text());
  tuner::write_file_or_print(arguments.output, space.emit(config, stage));
}

}  // namespace tilewright::cli
