#include <csignal>
#include <random>
#include <thread>

#include "tests/tuner/support/bad_candidates.h"
#include "tests/tuner/support/children.h"
#include "tuner/common/interrupts.h"
#include "tuner/precompile.h"
#include "tuner/precompiled.h"

namespace tilewright::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Tuner : public testing::Test {
 protected:
  std::vector<std::string> failures() { return rows(db, "SELECT message FROM results WHERE status != 'ok'"); }
  std::vector<std::string> winners() { return rows(db, "SELECT shape, config FROM winners ORDER BY position"); }

  void wait_for_trials(int64_t wanted) {
    for (int attempt = 0; attempt < 6000; ++attempt) {
      try {
        if (count(db, "trials") >= wanted) return;
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the file is still being made.
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    FAIL() << "the tuner records nothing";
  }

  Scratch folder;
  std::string db = folder / "t.db";
};

TEST_F(Tuner, RejectsWrongFaultingAndHangingCandidates) { expect_bad_candidates_to_be_rejected({}); }

TEST_F(Tuner, SurvivesAStickyGpuError) {
  on_emulated_gpus([] { expect_bad_candidates_to_be_rejected({90}); });
}

TEST_F(Tuner, TimesByEveryMethod) {
  expect_every_method_to_be_stored({});
  on_emulated_gpus([] { expect_every_method_to_be_stored({90}); });
}

TEST_F(Tuner, FindsOneUnwrittenElementAmongMillionsAfterAGoodCandidate) {
  tune_script(db, {{behaving(kGood), behaving(kSkipsOne)}}, {scripted_job("n=2345690", {{"no-fallback", {"true"}}})});
  EXPECT_THAT(failures(), ElementsAre("it left element 1172845 of 'y' unwritten"));
}

TEST_F(Tuner, FindsAWritePastTheEnd) {
  tune_script(db, {{behaving(kGood), behaving(kOverruns)}}, {scripted_job("n=100")});
  EXPECT_THAT(failures(), ElementsAre("it wrote outside 'y'"));
}

TEST_F(Tuner, AbandonsALostCandidateAfterOneTimedCall) {
  tune_script(db, {{behaving(kGood), behaving(kDawdles)}}, {scripted_job("n=100")});
  EXPECT_THAT(
      rows(db, "SELECT samples FROM results WHERE phase = 'search' AND config = '" + behaving(kDawdles).text() + "'"),
      ElementsAre("1"));
}

TEST_F(Tuner, LetsNoCandidateInheritState) { expect_no_candidate_to_inherit_state({}); }

TEST_F(Tuner, ChecksAWinnerAtAnAwkwardSizeOfItsInterval) {
  tune_script(db, {{behaving(kWrongAtOddSizes)}}, {scripted_job("n=64..128", {{"space", {"0"}}})});
  EXPECT_THAT(rows(db, "SELECT shape, phase FROM results WHERE status = 'wrong'"), Contains("n=91|check"));
  EXPECT_THAT(winners(), ElementsAre("n=64..128|behaviour=0,general=1"));
}

TEST_F(Tuner, LeavesOutAGeneralVariantThatIgnoresStrides) {
  tune_script(db, {{behaving(kGood)}, behaving(kIgnoresStrides)}, {scripted_job("n=100", {{"no-fallback", {"true"}}})});
  EXPECT_THAT(failures(), ElementsAre(HasSubstr("misaligned and strided"), HasSubstr("misaligned and strided")));
  EXPECT_EQ(count(db, "variants"), 1);
}

TEST_F(Tuner, StoresNoWinnerWhereNothingPasses) {
  const auto tune = [&] { tune_script(db, {{behaving(kWrong)}, behaving(kWrong)}, {scripted_job("n=100")}); };
  EXPECT_THAT(tune, ThrowsMessage<std::runtime_error>(HasSubstr("no candidate passed")));
  EXPECT_THAT(winners(), ElementsAre());
}

TEST_F(Tuner, EndsWithACheckedWinnerWithNoBudget) {
  Script script = good_script(50);
  script.candidates.insert(script.candidates.begin(), behaving(kWrong));
  tune_script(db, script, {scripted_job("n=0..5000", {{"budget", {"0"}}})});
  EXPECT_THAT(winners(), ElementsAre("n=0..5000|behaviour=0,parts=1"));
  EXPECT_THAT(
      rows(db, "SELECT shape FROM results WHERE phase = 'check' AND config LIKE '%parts=1' ORDER BY finished_at"),
      ElementsAre("n=5000", "n=2143", "n=0"));
}

TEST_F(Tuner, RanksNoFurtherPointOnceItsTimeIsUp) {
  std::atomic<int> points = 0;
  Script script = good_script(3);
  script.on_ranking = [&](int level, const SizePoint& /*point*/) { points += level == 2 ? 1 : 0; };
  tune_script(db, script, {scripted_job("n=1..5000", {{"budget", {"0"}}})});
  EXPECT_EQ(points, 1);
  EXPECT_THAT(winners(), ElementsAre("n=1..5000|behaviour=0,parts=1"));
}

TEST_F(Tuner, ChecksASlowGeneralVariantAtSmallSizes) {
  Script script = good_script(1);
  script.general_us_per_element = 100;
  tune_script(db, script, {scripted_job("n=100000", {{"budget", {"1s"}}, {"no-fallback", {"true"}}})});
  EXPECT_THAT(rows(db, "SELECT shape, status FROM results WHERE config LIKE '%general=1'"), ElementsAre("n=131|ok"));
  EXPECT_THAT(rows(db, "SELECT config FROM variants JOIN kernels ON id = kernel ORDER BY position"),
              ElementsAre("behaviour=0,parts=1", "behaviour=0,general=1"));
}

TEST_F(Tuner, PutsAKernelForEverySizeBehindOneForRoundSizes) {
  const Script script{{behaving(kGood, "multiple=8"), behaving(kGood)}};
  tune_script(db, script, {scripted_job("n=57..64", {{"config", {"multiple=8"}}, {"no-fallback", {"true"}}})});
  EXPECT_THAT(rows(db, "SELECT config FROM variants JOIN kernels ON id = kernel ORDER BY position"),
              ElementsAre("behaviour=0,multiple=8", "behaviour=0", "behaviour=0,general=1"));
}

TEST_F(Tuner, CoversARangeWithinTheKernelLimit) {
  tune_script(db, good_script(5), {scripted_job("n=1..100", {{"max-kernels", {"2"}}})});
  EXPECT_LE(count(db, "(SELECT DISTINCT kernel FROM winners)"), 2);
  EXPECT_THAT(rows(db, "SELECT min(min), max(max), sum(max - min + 1) FROM bounds JOIN winners USING (interval)"),
              ElementsAre("1|100|100"));
  EXPECT_EQ(count(db, "intervals WHERE NOT tuned"), 1);
}

TEST_F(Tuner, KeepsToTheKernelLimitWithNoTimeLeft) {
  tune_script(db, good_script(30), {scripted_job("n=1..3000")});
  tune_script(db, good_script(30), {scripted_job("n=1..3000", {{"max-kernels", {"1"}}, {"budget", {"0"}}})});
  EXPECT_EQ(count(db, "(SELECT DISTINCT kernel FROM winners)"), 1);
}

TEST_F(Tuner, RepeatsNothingInASecondRun) {
  Script script = good_script(6);
  script.candidates.push_back(behaving(kFaults));
  tune_script(db, script, {scripted_job("n=40")});
  const int64_t trials = count(db, "trials");
  const std::vector<std::string> first = winners();
  tune_script(db, script, {scripted_job("n=40")});
  EXPECT_EQ(count(db, "trials"), trials);
  EXPECT_EQ(winners(), first);
}

TEST_F(Tuner, RunsAFailureAgainOnlyWhenAsked) {
  const Script script{{behaving(kGood), behaving(kWrong)}};
  tune_script(db, script,
              {scripted_job("n=10"), scripted_job("n=10"), scripted_job("n=10", {{"retry-failed", {"true"}}})});
  EXPECT_EQ(failures().size(), 2);
}

TEST_F(Tuner, ReusesNothingOfAnotherCompiler) {
  tuner::Job old = scripted_job("n=10");
  old.compiler = "0.0.1";
  tune_script(db, good_script(2), {old, scripted_job("n=10")});
  EXPECT_EQ(count(db, "results WHERE phase = 'search'"), 4);
}

TEST_F(Tuner, StartsFromTheWinnerOfANearbyShape) {
  tune_script(db, good_script(30),
              {scripted_job("n=100", {{"config", {"parts=27"}}}), scripted_job("n=110", {{"budget", {"0"}}})});
  EXPECT_THAT(rows(db, "SELECT config FROM winners WHERE shape = 'n=110'"), ElementsAre("behaviour=0,parts=27"));
}

TEST_F(Tuner, CompilesADamagedKernelAgain) {
  tune_script(db, good_script(1), {scripted_job("n=10")});
  const std::vector<std::string> sound = rows(db, "SELECT kernel, length(binary) FROM code");
  tuner::Store(db).connection().execute("UPDATE code SET binary = x'00'");
  tune_script(db, good_script(1), {scripted_job("n=10")});
  EXPECT_EQ(rows(db, "SELECT kernel, length(binary) FROM code"), sound);
}

TEST_F(Tuner, MeasuresWhatWasCompiledElsewhere) {
  tuner::precompile(scripted_job("n=1..20"), source_for(good_script(9)), 3, {db});
  EXPECT_EQ(count(db, "trials"), 0);
  std::vector<tuner::Job> jobs = tuner::precompiled_jobs(db);
  ASSERT_EQ(jobs.size(), 1);
  const auto sources = [&](const tuner::Job& job) { return tuner::precompiled_source(db, job); };
  EXPECT_FALSE(tuner::run_jobs(tuner::with_settings(jobs[0], {}), sources, {db}).failure);
  EXPECT_EQ(count(db, "results WHERE phase = 'search' AND shape = 'n=20'"), 3);
  EXPECT_THAT(rows(db, "SELECT max(max) FROM bounds JOIN winners USING (interval)"), ElementsAre("20"));
  EXPECT_EQ(count(db, "intervals WHERE NOT tuned"), 1);
}

TEST_F(Tuner, ResumesAfterKillsAtRandomMoments) {
  const auto tune = [&] { tune_script(db, good_script(60), {scripted_job("n=1..64", {{"exhaustive", {"true"}}})}); };
  std::mt19937 random(7);
  std::vector<std::string> finished;
  for (int kill_count = 0; kill_count < 16; ++kill_count) {
    const pid_t child = in_child(tune);
    // The first kills land while the file is being made, the others among the trials.
    if (kill_count >= 6) wait_for_trials(finished.size() + 1);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % (2000 + 2000 * kill_count)));
    kill(child, SIGKILL);
    if (wait_for(child) == 0) break;
    if (kill_count < 6) continue;
    const std::vector<std::string> now = rows(db, "SELECT id, point, kernel, finished_at FROM trials ORDER BY id");
    ASSERT_GE(now.size(), finished.size());
    EXPECT_TRUE(std::equal(finished.begin(), finished.end(), now.begin()));
    finished = now;
  }
  tune();
  EXPECT_THAT(rows(db, "PRAGMA integrity_check"), ElementsAre("ok"));
  EXPECT_EQ(count(db, "(SELECT 1 FROM trials WHERE phase = 'search' GROUP BY point, kernel HAVING count(*) > 1)"), 0);
  EXPECT_EQ(count(db, "results WHERE phase = 'search' AND shape = 'n=64'"), 60);
  EXPECT_FALSE(winners().empty());
}

TEST_F(Tuner, StopsCleanlyAtCtrlC) {
  const pid_t child = in_child([&] {
    tuner::catch_interrupts();
    tune_script(db, good_script(5000), {scripted_job("n=100000", {{"exhaustive", {"true"}}})});
  });
  wait_for_trials(2);
  kill(child, SIGINT);
  const int status = wait_for(child);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 1);
  EXPECT_GE(count(db, "trials WHERE status = 'ok'"), 2);
  EXPECT_THAT(failures(), ElementsAre());
}

TEST_F(Tuner, SharesOneDatabaseWithSevenOthers) {
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i) {
    children.push_back(
        in_child([&] { tune_script(db, good_script(8), {scripted_job("n=" + std::to_string(10 + i / 2))}); }));
  }
  for (pid_t child : children) EXPECT_EQ(wait_for(child), 0);
  EXPECT_THAT(rows(db, "SELECT shape FROM winners ORDER BY shape"), ElementsAre("n=10", "n=11", "n=12", "n=13"));
  EXPECT_THAT(rows(db, "PRAGMA foreign_key_check"), ElementsAre());
}

}  // namespace
}  // namespace tilewright::test
