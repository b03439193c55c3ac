// Runs today's search against the trials that `tune --exhaustive` recorded. It needs no GPU.
#include <fmt/format.h>

#include "compiler/error.h"
#include "tools/cli/compiler_candidates.h"
#include "tools/studies/recorded_points.h"
#include "tuner/common/failure.h"
#include "tuner/search/replay.h"

namespace tilewright {
namespace {

void replay_database(const std::string& path) {
  for (const studies::RecordedPoint& recorded : studies::recorded_points(path)) {
    const cli::CompilerCandidates candidates(recorded.problem);
    const tuner::Replay found = tuner::replay(candidates, recorded.point, recorded.times);
    if (found.best.knobs.empty()) {
      fmt::print("{}: none of today's candidates was recorded; tune it again\n", recorded.title);
      continue;
    }
    fmt::print("{}: {} trials of {}, {:.3f} times the best\n", recorded.title, found.trials, recorded.times.size(),
               found.best_us / tuner::best_of(recorded.times));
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
