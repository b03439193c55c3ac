// Jobs whose candidates are settings of the scripted kernel.
#pragma once

#include "tests/tuner/support/scripted_kernel.h"
#include "tuner/run_jobs.h"

namespace tilewright::test {

// Beside `behaviour=N`, a configuration may have `multiple=N` (of the size), or `broken=HOW`, which does not compile:
// it throws, unless HOW is `abort`, `segfault`, `loop` or `tool`, which waits for a program that has written
// `$TMPDIR/started`. Other knobs only tell configurations apart.
Config behaving(Behaviour behaviour, const std::string& more_knobs = "");

struct Script {
  std::vector<Config> candidates;
  Config general = behaving(kGood, "general=1");
  std::function<void(int level, const SizePoint&)> on_ranking;  // From any thread.
  double general_us_per_element = 0;                            // Added to its estimate.
};

// So many good candidates.
Script good_script(int count);

tuner::CandidateSource source_for(const Script& script);
tuner::Job scripted_job(const std::string& shape, const tuner::Settings& settings = {}, const Target& target = {});

// Throws where the tuner fails.
void tune_script(const std::string& database, const Script& script, const std::vector<tuner::Job>& jobs);

}  // namespace tilewright::test
