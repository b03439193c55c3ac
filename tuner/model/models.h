// Tunes the models among a run's jobs: each distinct piece once, within one budget.
#pragma once

#include "tuner/job/shard.h"
#include "tuner/model/head_start.h"
#include "tuner/model/pieces.h"

namespace tilewright::tuner {

class Models {
 public:
  using Cutter = std::function<model::Cut(const Problem&)>;
  using Runner = std::function<RunResult(const std::vector<Job>&, const RunOptions&)>;

  // Takes them out of `jobs`.
  Models(std::vector<Job>& jobs, const Cutter& cutter);

  size_t count() const { return models_.size(); }
  std::vector<Job> piece_jobs() const;
  void keep_share(const Shard& shard);

  // These tune the pieces that the database lacks: on this machine, or by `run` on GPUs of `gpu_model`.
  RunResult tune(const HeadStart::Sources& sources, const RunOptions& options);
  RunResult tune_elsewhere(const Runner& run, const std::string& gpu_model, const HeadStart::Sources& sources,
                           const RunOptions& options);

  // With `as_promised`, also those whose pieces have no winners yet, since other runs will add them.
  void store(const std::string& database, bool as_promised) const;

 private:
  struct Model {
    Job job;
    plan::Model plan;
    std::vector<PieceJob> pieces;
  };

  void drop_stored(const std::string& database,
                   const std::function<bool(const Job&, const std::string&)>& takes_device);
  RunOptions with_budget(RunOptions options) const;
  std::vector<Job> weighed(const HeadStart& head_start) const;

  std::vector<Model> models_;
  std::vector<PieceJob> pieces_;  // Of all of them, that are yet to be tuned.
};

}  // namespace tilewright::tuner
