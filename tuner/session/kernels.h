// One problem's kernels: each is compiled once, ahead of need, and kept in the database.
#pragma once

#include <future>
#include <set>

#include "tuner/database/store.h"
#include "tuner/job/job.h"
#include "tuner/search/candidates.h"
#include "tuner/session/compile_pool.h"

namespace tilewright::tuner {

inline constexpr const char* kWaitingForCompilers = "waiting for compilers";

class Kernels {
 public:
  // `sizes` takes the place of the job's own.
  Kernels(const Job& job, const Box& sizes, const CandidateSource& source, Store& store, CompilePool& pool);
  Kernels(const Kernels&) = delete;
  ~Kernels();

  RowId problem() const { return problem_; }
  const Candidates& candidates() const { return *candidates_; }
  const std::map<Config, KernelRow>& known() const { return known_; }
  RowId id_of(const Config& config) const { return known_.at(config).id; }
  const std::string& first_error() const { return first_error_; }
  double compile_seconds() const { return compile_seconds_; }
  size_t error_count() const { return failed_.size(); }

  // Starts to compile it, unless its code is stored.
  void request(const Config& config);
  // Whether `code` would answer at once, for one that was requested.
  bool is_ready(const Config& config) const;
  // Drops the request, unless it is ready.
  void cancel(const Config& config);

  // These wait for it, and give nothing where it does not compile.
  std::optional<KernelCode> code(const Config& config);
  std::optional<plan::Plan> plan(const Config& config);
  std::vector<int64_t> size_multiples(const Config& config);

 private:
  struct Result {
    std::optional<Compiled> compiled;
    std::string error;
    double seconds = 0;
  };

  struct Pending {
    std::future<Result> result;
    std::stop_source stop;
  };

  void collect(const Config& config);
  bool derive(const Config& config);

  Store& store_;
  CompilePool& pool_;
  plan::Signature signature_;
  std::shared_ptr<const Candidates> candidates_;
  RowId problem_;
  std::map<Config, KernelRow> known_;
  std::map<Config, Pending> pending_;
  std::set<Config> failed_;  // In this run. The next tries again, since the cause may pass: a full disk, a signal.
  std::string first_error_;
  double compile_seconds_ = 0;
};

}  // namespace tilewright::tuner
