// What a tuner has started ends with it, even in the middle of work that would take minutes.
#include <gmock/gmock.h>
#include <poll.h>

#include <csignal>
#include <thread>

#include "tests/tuner/support/children.h"
#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"
#include "tuner/worker/compilers.h"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;

class KilledTuner : public testing::Test {
 protected:
  // Kills `tuner` once a file called `sign` is somewhere in the folder, and tells whether its descendants then end.
  bool leaves_no_process(const std::function<void()>& tuner, const std::string& sign) {
    constexpr int kPatienceMs = 30'000;
    int ends[2];  // They all inherit the writing end.
    if (pipe(ends) != 0) return false;
    const pid_t child = in_child(tuner);
    close(ends[1]);
    for (int waited = 0; waited < kPatienceMs && !holds(sign); waited += 5) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    EXPECT_TRUE(holds(sign));
    kill(child, SIGKILL);
    wait_for(child);
    pollfd watched{ends[0], POLLHUP, 0};
    const bool is_closed = poll(&watched, 1, kPatienceMs) == 1;
    close(ends[0]);
    return is_closed;
  }

  bool holds(const std::string& name) const {
    return std::ranges::any_of(fs::recursive_directory_iterator(folder / ""),
                               [&](const fs::directory_entry& entry) { return entry.path().filename() == name; });
  }

  Scratch folder;
};

TEST_F(KilledTuner, LeavesNoCompilerNorItsToolsAndFiles) {
  const auto compile = [&] {
    setenv("TMPDIR", (folder / "").c_str(), 1);
    const tuner::Job job = scripted_job("n=100");
    const tuner::Compilers compilers(SCRIPTED_COMPILER);
    compilers.isolate(source_for({}), job.subject)(job.problem)->compile(behaving(kGood, "broken=tool"), {});
  };
  EXPECT_TRUE(leaves_no_process(compile, "started"));
  EXPECT_TRUE(fs::is_empty(folder / ""));
}

TEST_F(KilledTuner, LeavesNoWorkerOnTheGpu) {
  const Scratch databases;
  const auto tune = [&] {
    setenv("TILEWRIGHT_CUDA_DRIVER", EMULATED_DRIVER, 1);
    setenv("EMULATED_LOG", (folder / "launches").c_str(), 1);
    const Script script{{behaving(kHangs)}, behaving(kHangs)};
    tune_script(databases / "t.db", script, {scripted_job("n=100", {{"time-limit", {"300"}}}, {90})});
  };
  EXPECT_TRUE(leaves_no_process(tune, "launches"));
}

}  // namespace
}  // namespace tilewright::test
