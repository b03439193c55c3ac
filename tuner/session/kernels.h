// One problem's kernels: each is compiled once, ahead of need, and kept in the database.
#pragma once

#include <atomic>
#include <future>
#include <set>

#include "tuner/database/store.h"
#include "tuner/job.h"
#include "tuner/search/candidates.h"
#include "tuner/session/compile_pool.h"

namespace tilewright::tuner {

class Kernels {
 public:
  // `sizes` takes the place of the job's own.
  Kernels(const Job& job, const Box& sizes, const CandidateSource& source, Store& store, CompilePool& pool);
  ~Kernels() { cancel_requests(); }

  RowId problem() const { return problem_; }
  const Candidates& candidates() const { return *candidates_; }
  const std::map<Config, KernelRow>& known() const { return known_; }
  const std::string& first_error() const { return first_error_; }
  size_t error_count() const { return failed_.size(); }

  // Starts to compile it, unless its code is stored.
  void request(const Config& config);
  // Drops the requests that have not started.
  void cancel_requests();

  // These wait for it, and give nothing where it does not compile.
  std::optional<KernelCode> code(const Config& config);
  std::vector<int64_t> size_multiples(const Config& config);

 private:
  struct Result {
    bool was_cancelled = false;
    std::optional<Compiled> compiled;
    std::string error;
    double seconds = 0;
  };

  void collect(const Config& config);

  Store& store_;
  CompilePool& pool_;
  plan::Signature signature_;
  std::shared_ptr<const Candidates> candidates_;
  RowId problem_;
  std::map<Config, KernelRow> known_;
  std::map<Config, std::future<Result>> pending_;
  std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>();
  std::set<Config> failed_;  // In this run. The next tries again, since the cause may pass: a full disk, a signal.
  std::string first_error_;
};

}  // namespace tilewright::tuner
