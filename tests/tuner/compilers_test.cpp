#include "tuner/worker/compilers.h"

#include <gmock/gmock.h>

#include <future>

#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

TEST(Compilers, LoseOnlyTheCandidateThatCrashesOrLoops) {
  const Scratch folder;
  const std::string db = folder / "t.db";
  Script script;
  for (const char* fate : {"broken=abort", "broken=loop", "broken=segfault", "broken=throw", "sound=1"}) {
    script.candidates.push_back(behaving(kGood, fate));
  }
  const tuner::Compilers compilers(SCRIPTED_COMPILER, 1);
  const auto sources = [&](const tuner::Job& job) { return compilers.isolate(source_for(script), job.subject); };
  EXPECT_FALSE(tuner::run_jobs({scripted_job("n=100", {{"no-fallback", {"true"}}})}, sources, {db}).failure);

  EXPECT_THAT(rows(db, "SELECT error FROM kernels WHERE error NOTNULL ORDER BY config"),
              ElementsAre(StartsWith("the compiler ended with signal 6"), StartsWith("the compiler took over"),
                          StartsWith("the compiler ended with signal 11"), "the script says so"));
  EXPECT_THAT(rows(db, "SELECT config FROM winners"), ElementsAre("behaviour=0,sound=1"));
}

TEST(Compilers, GiveALongerOperatorMoreTime) {
  tuner::Job job = scripted_job("n=100");
  job.problem.op.statements.resize(128, job.problem.op.statements[0]);
  const auto candidates = tuner::Compilers(SCRIPTED_COMPILER, 0.05).isolate(source_for({}), job.subject)(job.problem);
  EXPECT_THAT([&] { candidates->compile(behaving(kGood, "broken=loop"), {}); },
              testing::ThrowsMessage<std::runtime_error>(
                  testing::AnyOf(testing::EndsWith("over 0.2 s"), testing::EndsWith("over 2 s"))));
}

TEST(Compilers, GiveUpWhenAskedAndThenServeOthers) {
  const tuner::Job job = scripted_job("n=100");
  const tuner::Compilers compilers(SCRIPTED_COMPILER, 1e6);
  const auto candidates = compilers.isolate(source_for({}), job.subject)(job.problem);
  std::stop_source stop;
  auto endless = std::async([&] { return candidates->compile(behaving(kGood, "broken=loop"), stop.get_token()); });
  EXPECT_EQ(candidates->compile(behaving(kGood), {}).plan.launches.size(), 1);
  stop.request_stop();
  EXPECT_THROW(endless.get(), std::runtime_error);
  EXPECT_EQ(candidates->compile(behaving(kGood), {}).plan.launches.size(), 1);
}

}  // namespace
}  // namespace tilewright::test
