// A job begins with work for one core: listing and ranking its candidates, and compiling the first of them. With many
// short jobs that would be most of the time, so it is done for all of them at once.
#pragma once

#include <map>
#include <memory>

#include "tuner/run_jobs.h"

namespace tilewright::tuner {

class HeadStart {
 public:
  using Sources = std::function<CandidateSource(const Job&)>;

  // Ranks the candidates of each job at its largest sizes.
  HeadStart(const std::vector<Job>& jobs, Sources sources);

  // Of the most promising one, in microseconds.
  double estimate(const Job& job) const;

  // Stores each job's first `count` candidates, and its kernel for any layout.
  void compile(const std::vector<Job>& jobs, size_t count, const RunOptions& options) const;

  // They answer at once what has been asked here.
  Sources sources() const;

 private:
  class Ranked;

  const std::shared_ptr<const Ranked>& ranked_for(const Job& job) const;

  Sources sources_;
  std::map<std::string, std::shared_ptr<const Ranked>> ranked_;
};

}  // namespace tilewright::tuner
