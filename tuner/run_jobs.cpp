#include "tuner/run_jobs.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <thread>

#include "runtime/error.h"
#include "tuner/common/interrupts.h"
#include "tuner/database/listings.h"
#include "tuner/measure/devices.h"
#include "tuner/session/tune.h"

namespace tilewright::tuner {
namespace {

// The jobs of one target, handed out to its devices. Those that differ only in their method stay together and in order.
class JobQueue {
 public:
  JobQueue(std::vector<const Job*> jobs, size_t later_jobs, size_t devices)
      : jobs_(std::move(jobs)), later_jobs_(later_jobs), devices_(devices) {}

  struct Batch {
    std::vector<const Job*> jobs;
    size_t turns_left = 0;  // The jobs that each device has yet to run, these included.
  };

  Batch take() {
    const std::lock_guard lock(mutex_);
    Batch batch{{}, (jobs_.size() - next_ + devices_ - 1) / devices_ + later_jobs_};
    while (next_ < jobs_.size() && (batch.jobs.empty() || batch.jobs[0]->title() == jobs_[next_]->title())) {
      batch.jobs.push_back(jobs_[next_++]);
    }
    batch.turns_left = std::max(batch.turns_left, batch.jobs.size());
    return batch;
  }

 private:
  std::mutex mutex_;
  std::vector<const Job*> jobs_;
  size_t later_jobs_;
  size_t devices_;
  size_t next_ = 0;
};

class Runner {
 public:
  Runner(const std::function<CandidateSource(const Job&)>& sources, const RunOptions& options, bool has_one_job)
      : sources_(sources), options_(options), has_one_job_(has_one_job), pool_(options.compile_threads) {}

  void work(int device, JobQueue& queue) {
    try {
      Worker worker(device);
      Store store(options_.database);
      for (JobQueue::Batch batch; !(batch = queue.take()).jobs.empty();) {
        for (const Job* job : batch.jobs) run(*job, batch.turns_left--, worker, store);
      }
    } catch (const std::exception&) {
      note_failure();
    }
  }

  RunResult result;

 private:
  void run(Job job, size_t turns_left, Worker& worker, Store& store) {
    stop_if_interrupted();
    const DeviceModel device = describe(worker.device());
    job.problem.target.processors = device.processors;
    if (options_.budget) {
      const double share = std::max(*options_.budget - clock_.seconds(), 0.0) / static_cast<double>(turns_left);
      job.budget = std::min(share, job.budget.value_or(share));
    }
    try {
      const CandidateSource source = sources_(job);
      const RowId tuning = tune(job, {source, store, pool_, worker, device});
      const std::lock_guard lock(mutex_);
      result.tunings.push_back(tuning);
    } catch (const runtime::Error&) {
      throw;  // The database's trouble would be every job's.
    } catch (const std::exception& error) {
      stop_if_interrupted();
      if (!has_one_job_) spdlog::error("{}", error.what());
      note_failure();
    }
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

  size_t later_jobs = jobs.size();
  for (const auto& [capability, list] : by_target) {
    later_jobs -= list.size();
    const size_t count = std::min(devices[capability].size(), list.size());
    JobQueue queue(list, later_jobs, count);
    std::vector<std::jthread> others;
    for (size_t i = 1; i < count; ++i) {
      others.emplace_back([&, device = devices[capability][i]] { runner.work(device, queue); });
    }
    runner.work(devices[capability][0], queue);
  }
  return runner.result;
}

void conclude(const RunResult& result, const std::string& database, const std::string& format) {
  if (!result.tunings.empty() || !result.failure) {
    fmt::print("{}", format_table(list_winners_of(*open_for_reading(database), result.tunings), format));
  }
  if (result.failure) std::rethrow_exception(result.failure);
}

}  // namespace tilewright::tuner
