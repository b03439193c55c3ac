// Runs today's search against the trials that `tune --exhaustive` recorded. It needs no GPU.
#include <fmt/format.h>

#include "compiler/error.h"
#include "compiler/load.h"
#include "tools/cli/compiler_candidates.h"
#include "tuner/common/failure.h"
#include "tuner/database/store.h"
#include "tuner/input/shape.h"
#include "tuner/search/replay.h"

namespace tilewright {
namespace {

void replay_database(const std::string& path) {
  const auto database = tuner::open_for_reading(path);
  auto points = database->query(R"(
      SELECT x.id, x.shape, o.name, o.types, o.source, p.shape, p.target, p.atomics, d.processors
      FROM points x JOIN tunings t ON t.id = x.tuning JOIN devices d ON d.id = t.device
        JOIN problems p ON p.id = t.problem JOIN operators o ON o.id = p.operator)");
  while (points.step()) {
    tuner::Times recorded;
    auto trials = database->query(
        "SELECT config, p50_us FROM results WHERE point = ? AND phase = 'search' AND status = 'ok'", points.integer(0));
    while (trials.step()) recorded[Config::parse(trials.text(0))] = trials.real(1);
    if (recorded.empty()) continue;

    const ir::Operator op =
        load_operator({{path, points.text(4)}, points.text(2)}, parse_type_bindings(points.text(3)));
    const auto box = [&](int column) { return tuner::parse_box(op.sizes, points.text(column)); };
    const Target target{Target::parse(points.text(6)).capability, static_cast<int>(points.integer(8))};
    const cli::CompilerCandidates candidates({op, box(5), target, points.integer(7) != 0});
    const tuner::Replay found = tuner::replay(candidates, tuner::highest_corner(box(1)), recorded);
    if (found.best.knobs.empty()) {
      fmt::print("{} {}: none of today's candidates was recorded; tune it again\n", op.name, points.text(1));
      continue;
    }
    fmt::print("{} {}: {} trials of {}, {:.3f} times the best\n", op.name, points.text(1), found.trials,
               recorded.size(), found.best_us / tuner::best_of(recorded));
  }
}

}  // namespace
}  // namespace tilewright

int main(int argc, char** argv) {
  return tilewright::tuner::run_program([&] {
    if (argc < 2) throw tilewright::UserError("usage: replay_search DATABASE...");
    for (int i = 1; i < argc; ++i) tilewright::replay_database(argv[i]);
    return 0;
  });
}
