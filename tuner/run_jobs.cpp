#include "tuner/run_jobs.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <thread>

#include "runtime/error.h"
#include "tuner/common/interrupts.h"
#include "tuner/database/listings.h"
#include "tuner/job/job_queue.h"
#include "tuner/measure/devices.h"
#include "tuner/session/tune.h"

namespace tilewright::tuner {
namespace {

class Runner {
 public:
  Runner(const std::function<CandidateSource(const Job&)>& sources, const RunOptions& options, bool has_one_job)
      : sources_(sources), options_(options), has_one_job_(has_one_job), pool_(options.compile_threads) {}

  // A batch may be handed over after the other devices have run out of work, hence the rounds.
  void drain(JobQueue& queue, const std::vector<int>& devices) {
    while (true) {
      std::vector<std::pair<int, Batch>> firsts;
      for (int device : devices) {
        if (std::optional<Batch> batch = queue.take(device)) firsts.emplace_back(device, std::move(*batch));
      }
      if (firsts.empty()) return;
      std::vector<std::jthread> others;
      for (size_t i = 1; i < firsts.size(); ++i) {
        others.emplace_back([&, i] { work(firsts[i].first, firsts[i].second, queue); });
      }
      work(firsts[0].first, firsts[0].second, queue);
    }
  }

  RunResult result;

 private:
  using Batch = JobQueue::Batch;

  void work(int device, const Batch& first, JobQueue& queue) {
    try {
      Worker worker(device);
      Store store(options_.database);
      for (std::optional<Batch> batch = first; batch; batch = queue.take(device)) run(*batch, queue, worker, store);
    } catch (const std::exception&) {
      queue.clear();
      note_failure();
    }
  }

  void run(Batch batch, JobQueue& queue, Worker& worker, Store& store) {
    for (; !batch.jobs.empty(); batch.jobs.pop_front()) {
      stop_if_interrupted();
      const Job& job = *batch.jobs.front();
      try {
        tune_in_time(job, queue.share_of(batch), worker, store);
      } catch (const runtime::Error&) {
        throw;  // The database's trouble would be every job's.
      } catch (const std::exception& error) {
        stop_if_interrupted();
        if (dynamic_cast<const DeviceRefusal*>(&error) && queue.hand_over(batch, worker.device())) {
          return spdlog::warn("{} moves from GPU {} to another: {}", job.title(), worker.device(), error.what());
        }
        if (!has_one_job_) spdlog::error("{}", error.what());
        note_failure();
      }
    }
  }

  void tune_in_time(Job job, double share, Worker& worker, Store& store) {
    const DeviceModel device = describe(worker.device());
    job.problem.target.processors = device.processors;
    if (options_.budget) {
      const double seconds = share * std::max(*options_.budget - clock_.seconds(), 0.0);
      job.budget = std::min(seconds, job.budget.value_or(seconds));
    }
    const CandidateSource source = sources_(job);
    const RowId tuning = tune(job, {source, store, pool_, worker, device});
    const std::lock_guard lock(mutex_);
    result.tunings.push_back(tuning);
  }

  void note_failure() {
    const std::lock_guard lock(mutex_);
    if (!result.failure) result.failure = std::current_exception();
  }

  const std::function<CandidateSource(const Job&)>& sources_;
  const RunOptions& options_;
  bool has_one_job_;
  Stopwatch clock_;
  CompilePool pool_;
  std::mutex mutex_;
};

}  // namespace

RunResult run_jobs(const std::vector<Job>& jobs, const std::function<CandidateSource(const Job&)>& sources,
                   const RunOptions& options) {
  Runner runner(sources, options, jobs.size() == 1);
  std::map<int, std::vector<const Job*>> by_target;
  std::map<int, std::vector<int>> devices;
  for (const Job& job : jobs) {
    const Target& target = job.problem.target;
    if (!devices.contains(target.capability)) devices[target.capability] = devices_for(target, options.devices);
    check_fits(devices[target.capability][0], job.problem.op, legal_cells(job).back().point, kFixtureCopies);
    by_target[target.capability].push_back(&job);
  }

  for (const auto& [capability, list] : by_target) {
    double later_weight = 0;
    for (const Job& job : jobs) later_weight += job.problem.target.capability > capability ? job.weight : 0;
    JobQueue queue(list, later_weight, devices[capability].size());
    runner.drain(queue, devices[capability]);
  }
  return runner.result;
}

Holdings holdings_before(const std::vector<Job>& jobs, const std::string& database) {
  Holdings holdings;
  for (const Job& job : jobs) holdings.add(job.problem.op, job.subject.source.source.path);
  holdings.add_destination(database);
  return holdings;
}

void conclude(const RunResult& result, const Holdings& before, const std::string& database, const std::string& format,
              const Explainer& explainer) {
  if (!result.tunings.empty() || !result.failure) {
    const auto connection = open_for_reading(database);
    fmt::print("{}", format_table(list_winners_of(*connection, result.tunings), format));
    std::fflush(stdout);
    before.warn_of_stale(database);
    log_rooflines(*connection, result.tunings, explainer);
  }
  if (result.failure) std::rethrow_exception(result.failure);
}

}  // namespace tilewright::tuner
