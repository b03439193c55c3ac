#include "tuner/model/head_start.h"

#include <spdlog/spdlog.h>

#include <list>

#include "compiler/reference/parallel.h"
#include "tuner/common/interrupts.h"
#include "tuner/common/stopwatch.h"
#include "tuner/search/search.h"
#include "tuner/session/kernels.h"

namespace tilewright::tuner {
namespace {

std::string problem_key(const Job& job) { return job.title() + " " + job.problem.target.name(); }

}  // namespace

// Remembers one ranking.
class HeadStart::Ranked final : public Candidates {
 public:
  Ranked(const Job& job, const CandidateSource& source)
      : all_(source(job.problem)),
        level_(job.level),
        point_(legal_cells(job).back().point),
        ranking_(all_->ranked(level_, point_)) {}

  const SizePoint& point() const { return point_; }
  double least_estimate() const { return estimate(ranking_.front(), point_); }

  std::vector<Config> ranked(int level, const SizePoint& point) const override {
    return level == level_ && point == point_ ? ranking_ : all_->ranked(level, point);
  }
  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const override {
    return all_->neighbours(config, point);
  }
  double estimate(const Config& config, const SizePoint& point) const override { return all_->estimate(config, point); }
  Config general() const override { return all_->general(); }
  Config complete(const Config& partial) const override { return all_->complete(partial); }
  Compiled compile(const Config& config, const std::stop_token& stop) const override {
    return all_->compile(config, stop);
  }

 private:
  std::shared_ptr<const Candidates> all_;
  int level_;
  SizePoint point_;
  std::vector<Config> ranking_;
};

HeadStart::HeadStart(const std::vector<Job>& jobs, Sources sources) : sources_(std::move(sources)) {
  std::vector<std::shared_ptr<const Ranked>> all(jobs.size());
  reference::parallel_for(std::ssize(jobs), 1, [&](int64_t i, int64_t /*next*/) {
    stop_if_interrupted();
    all[i] = std::make_shared<Ranked>(jobs[i], sources_(jobs[i]));
  });
  for (size_t i = 0; i < jobs.size(); ++i) ranked_.emplace(problem_key(jobs[i]), all[i]);
}

const std::shared_ptr<const HeadStart::Ranked>& HeadStart::ranked_for(const Job& job) const {
  return ranked_.at(problem_key(job));
}

double HeadStart::estimate(const Job& job) const { return ranked_for(job)->least_estimate(); }

void HeadStart::compile(const std::vector<Job>& jobs, size_t count, const RunOptions& options) const {
  std::vector<std::vector<Config>> firsts(jobs.size());
  reference::parallel_for(std::ssize(jobs), 1, [&](int64_t i, int64_t /*next*/) {
    const Ranked& ranked = *ranked_for(jobs[i]);
    firsts[i] = Search(ranked, ranked.point(), jobs[i].level, Effort::Normal).propose(count);
    if (jobs[i].wants_any_layout) firsts[i].push_back(ranked.general());
  });

  Store store(options.database);
  CompilePool pool(options.compile_threads);
  std::list<Kernels> kernels;
  for (size_t i = 0; i < jobs.size(); ++i) {
    kernels.emplace_back(jobs[i], jobs[i].problem.sizes, sources()(jobs[i]), store, pool);
    for (const Config& config : firsts[i]) kernels.back().request(config);
  }
  Stopwatch since_log;
  for (size_t i = 0; i < jobs.size(); ++i, kernels.pop_front()) {
    for (const Config& config : firsts[i]) kernels.front().code(config);
    if (since_log.seconds() < 3) continue;
    spdlog::info("compiled the first candidates of {} of {} pieces", i + 1, jobs.size());
    since_log = {};
  }
}

HeadStart::Sources HeadStart::sources() const {
  return [this](const Job& job) -> CandidateSource {
    return
        [ranked = ranked_for(job), source = sources_(job), shape = shape_text(job.problem.op.sizes, job.problem.sizes)](
            const Problem& problem) -> std::shared_ptr<const Candidates> {
          if (shape_text(problem.op.sizes, problem.sizes) == shape) return ranked;
          return source(problem);
        };
  };
}

}  // namespace tilewright::tuner
