// The scenarios that run on the host, on the emulated driver and on a real GPU.
#pragma once

#include <gmock/gmock.h>

#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"

namespace tilewright::test {

inline void expect_bad_candidates_to_be_rejected(const Target& target) {
  const Scratch folder;
  const std::string db = folder / "t.db";
  const Script script{
      {behaving(kWrong), behaving(kFaults), behaving(kHangs), behaving(kGood, "broken=1"), behaving(kGood)}};
  tune_script(db, script, {scripted_job("n=1000", {{"time-limit", {"2s"}}, {"no-fallback", {"true"}}}, target)});

  EXPECT_THAT(rows(db, "SELECT config, status FROM results WHERE phase = 'search' ORDER BY config"),
              testing::ElementsAre("behaviour=0|ok", "behaviour=1|wrong", "behaviour=2|fault", "behaviour=3|timeout"));
  EXPECT_THAT(rows(db, "SELECT error FROM kernels WHERE error NOTNULL"), testing::ElementsAre("the script says so"));
  EXPECT_THAT(rows(db, "SELECT config FROM variants JOIN kernels ON id = kernel ORDER BY position"),
              testing::ElementsAre("behaviour=0", "behaviour=0,general=1"));
}

inline void expect_no_candidate_to_inherit_state(const Target& target) {
  const Scratch folder;
  const std::string db = folder / "t.db";
  const Script script{{behaving(kGood), behaving(kSkipsOne), behaving(kSpoilsItsInput), behaving(kGood, "parts=2")}};
  tune_script(db, script, {scripted_job("n=1000", {{"exhaustive", {"true"}}}, target)});

  EXPECT_THAT(rows(db, "SELECT config, status FROM results WHERE phase = 'search'"),
              testing::IsSupersetOf({"behaviour=0|ok", "behaviour=4|wrong", "behaviour=0,parts=2|ok"}));
}

inline void expect_every_method_to_be_stored(const Target& target) {
  const Scratch folder;
  const std::string db = folder / "t.db";
  tuner::Job job = scripted_job("n=1000", {}, target);
  tune_script(db, good_script(2), tuner::with_settings(job, {{"method", {"events,graph,wall"}}}));

  EXPECT_THAT(rows(db, "SELECT method FROM winners"), testing::ElementsAre("events"));
  EXPECT_EQ(count(db, "results WHERE phase = 'search' AND 0 < p20_us AND p20_us <= p50_us AND p50_us <= p80_us"), 6);
}

}  // namespace tilewright::test
