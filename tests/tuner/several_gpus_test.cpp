// One tuner on two emulated GPUs.
#include <gmock/gmock.h>

#include <latch>
#include <set>

#include "tests/tuner/support/children.h"
#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"
#include "tuner/measure/devices.h"

namespace tilewright::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::SizeIs;

class SeveralGpus : public testing::Test {
 protected:
  static std::vector<tuner::Job> jobs(int count) {
    std::vector<tuner::Job> list;
    for (int n = 64; n < 64 + count; ++n) {
      list.push_back(scripted_job("n=" + std::to_string(n), {{"no-fallback", {"true"}}}, {90}));
    }
    return list;
  }

  void on_logged_gpus(const std::function<void()>& body) {
    on_emulated_gpus([&] {
      setenv("EMULATED_LOG", (folder / "log").c_str(), 1);
      body();
    });
    std::ifstream log(folder / "log");
    for (int process = 0, gpu = 0, n = 0; log >> process >> gpu >> n;) {
      gpus_by_size[n].insert(gpu);
      processes_by_gpu[gpu].insert(process);
    }
  }

  std::vector<std::string> tuned_shapes() { return rows(db, "SELECT shape FROM winners ORDER BY shape"); }

  Scratch folder;
  std::string db = folder / "t.db";
  std::map<int, std::set<int>> gpus_by_size;
  std::map<int, std::set<int>> processes_by_gpu;
};

TEST_F(SeveralGpus, WorkAtOnceWithOneWorkerEachAndTakeWholeJobs) {
  on_logged_gpus([&] {
    std::latch both_started(2);
    const auto sources = [&](const tuner::Job& job) {
      if (job.problem.sizes[0].min < 66) both_started.arrive_and_wait();
      return source_for(good_script(3));
    };
    EXPECT_FALSE(tuner::run_jobs(jobs(4), sources, {db}).failure);
  });
  EXPECT_THAT(tuned_shapes(), ElementsAre("n=64", "n=65", "n=66", "n=67"));
  EXPECT_THAT(processes_by_gpu, ElementsAre(Pair(0, SizeIs(1)), Pair(1, SizeIs(1))));
  EXPECT_THAT(gpus_by_size, Each(Pair(testing::_, SizeIs(1))));
}

TEST_F(SeveralGpus, AreLimitedToThoseThatTheUserNames) {
  on_logged_gpus([&] {
    const auto sources = [](const tuner::Job&) { return source_for(good_script(1)); };
    EXPECT_FALSE(tuner::run_jobs(jobs(2), sources, {db, {1}}).failure);
  });
  EXPECT_THAT(processes_by_gpu, ElementsAre(Pair(1, SizeIs(1))));
}

TEST_F(SeveralGpus, AreOfOneModel) {
  on_emulated_gpus([] {
    setenv("EMULATED_GPUS", "H100 90 H200 90 A100 80 H100 90", 1);
    EXPECT_THAT(tuner::devices_for({90}, {}), ElementsAre(0, 3));
    EXPECT_THAT(tuner::devices_for({90}, {1}), ElementsAre(1));
    EXPECT_THAT(tuner::devices_for({80}, {2, 0}), ElementsAre(2));
  });
}

TEST_F(SeveralGpus, GoOnAfterAFaultOnEach) {
  on_emulated_gpus([&] { tune_script(db, {{behaving(kFaults), behaving(kGood)}}, jobs(2)); });
  EXPECT_THAT(tuned_shapes(), ElementsAre("n=64", "n=65"));
  EXPECT_EQ(count(db, "results WHERE status = 'fault'"), 2);
}

TEST_F(SeveralGpus, TakeOverTheJobsOfOneThatIsFull) {
  on_logged_gpus([&] {
    setenv("EMULATED_FULL_GPUS", "0", 1);
    tune_script(db, good_script(2), jobs(1));
    tune_script(db, good_script(2), jobs(4));
  });
  EXPECT_THAT(tuned_shapes(), ElementsAre("n=64", "n=65", "n=66", "n=67"));
  EXPECT_THAT(gpus_by_size, Each(Pair(testing::_, ElementsAre(1))));
  EXPECT_EQ(count(db, "results WHERE status != 'ok'"), 0);
}

TEST_F(SeveralGpus, FailWithTheCauseAndBlameNoKernelWhereAllAreFull) {
  on_emulated_gpus([&] {
    setenv("EMULATED_FULL_GPUS", "01", 1);
    const auto tune = [&] { tune_script(db, good_script(2), jobs(3)); };
    EXPECT_THAT(tune, testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot allocate")));
  });
  EXPECT_EQ(count(db, "trials"), 0);
}

}  // namespace
}  // namespace tilewright::test
