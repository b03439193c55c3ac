#include "tuner/model/models.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "runtime/host/thread_pool.h"
#include "tuner/common/stopwatch.h"
#include "tuner/database/models.h"
#include "tuner/measure/devices.h"
#include "tuner/model/reuse.h"

namespace tilewright::tuner {
namespace {

// A full search of each piece would take many times as long, and gain little more.
constexpr double kUsualBudgetOfAModel = 90;
constexpr double kLeastWeight = 1e-6;

// As many candidates of each piece as take about a tenth of the budget, at a second each.
size_t head_start_of(size_t pieces, const RunOptions& options) {
  constexpr double kMost = 16;
  const double threads = options.compile_threads > 0 ? options.compile_threads : host::thread_count();
  return std::clamp(threads * options.budget.value_or(INFINITY) / 10 / static_cast<double>(pieces), 1.0, kMost);
}

}  // namespace

Models::Models(std::vector<Job>& jobs, const Cutter& cutter) {
  std::vector<Job> others;
  for (Job& job : jobs) {
    if (!is_to_be_cut(job.problem.op, job.settings)) {
      others.push_back(std::move(job));
      continue;
    }
    model::Cut cut = cutter(job.problem);
    spdlog::info("{} is {} calls to {} distinct pieces", job.title(), cut.model.calls.size(), cut.pieces.size());
    std::vector<PieceJob> own;
    add_pieces(job, cut, own);
    add_pieces(job, cut, pieces_);
    // Of the jobs that differ only in their method, the last is dispatched.
    std::erase_if(models_, [&](const Model& other) {
      return other.job.title() == job.title() && other.job.problem.target.name() == job.problem.target.name();
    });
    models_.push_back({std::move(job), std::move(cut.model), std::move(own)});
  }
  jobs = std::move(others);
  for (PieceJob& piece : pieces_) piece.job.level = piece.calls == 0 ? 0 : piece.job.level;
}

std::vector<Job> Models::piece_jobs() const {
  std::vector<Job> jobs;
  for (const PieceJob& piece : pieces_) jobs.push_back(piece.job);
  return jobs;
}

void Models::keep_share(const Shard& shard) {
  shard.keep_share(pieces_, [](const PieceJob& piece) { return piece.job.title(); });
}

void Models::drop_stored(const std::string& database,
                         const std::function<bool(const Job&, const std::string&)>& takes_device) {
  const Store store(database);
  std::map<std::pair<std::string, int>, bool> is_stored;
  const auto key_of = [](const PieceJob& piece) {
    return std::pair(piece.job.title(), piece.job.problem.target.capability);
  };
  for (PieceJob& piece : pieces_) {
    Job& job = piece.job;
    const bool wants_more =
        job.is_exhaustive || job.requires_check || job.retries_failures || joined(job.settings, "retune") == "true";
    is_stored[key_of(piece)] = !wants_more && has_winners(store.connection(), job, std::bind_front(takes_device, job));
    // Another model may need it, and will get this run's winners.
    job.wants_any_layout = job.wants_any_layout || has_kernel_for_any_layout(store.connection(), job);
  }
  const size_t count = pieces_.size();
  if (const size_t dropped = std::erase_if(pieces_, [&](const PieceJob& piece) { return is_stored[key_of(piece)]; }))
    spdlog::info("{} of {} pieces are tuned already; --retune would search them further", dropped, count);
}

RunOptions Models::with_budget(RunOptions options) const {
  double total = 0;
  for (const Model& model : models_) {
    const bool has_usual = !options.budget && !model.job.is_exhaustive;
    total += model.job.budget.value_or(has_usual ? kUsualBudgetOfAModel : INFINITY);
  }
  if (total < options.budget.value_or(INFINITY)) options.budget = total;
  spdlog::info("{} pieces to tune{}", pieces_.size(),
               options.budget ? fmt::format(", within a budget of {:.0f} s", *options.budget) : "");
  return options;
}

// The lightest first, so that what they leave of their time, or take beyond it, falls to those that have plenty.
std::vector<Job> Models::weighed(const HeadStart& head_start) const {
  std::vector<Job> jobs = piece_jobs();
  double total = 0;
  for (size_t i = 0; i < jobs.size(); ++i)
    total += jobs[i].weight = std::max(pieces_[i].calls * head_start.estimate(jobs[i]), kLeastWeight);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto& [job, calls, place] = pieces_[i];
    jobs[i].weight /= total;
    jobs[i].note = calls == 0 ? place + ", when the weights are bound"
                              : fmt::format("{}, {} call{}, about {:.0f}% of the time", place, calls,
                                            calls == 1 ? "" : "s", 100 * jobs[i].weight);
  }
  // A search gains less and less, and estimates are least sure of short pieces, so the shares are more even than times.
  double roots = 0;
  for (Job& job : jobs) roots += job.weight = std::sqrt(job.weight);
  for (Job& job : jobs) job.weight /= roots;
  std::multimap<std::pair<double, std::string>, Job> ordered;
  for (Job& job : std::exchange(jobs, {})) ordered.emplace(std::pair(job.weight, job.title()), job);
  for (auto& [key, job] : ordered) {
    job.note = fmt::format("piece {} of {}, {}", jobs.size() + 1, ordered.size(), job.note);
    jobs.push_back(std::move(job));
  }
  return jobs;
}

RunResult Models::tune(const HeadStart::Sources& sources, const RunOptions& options) {
  if (pieces_.empty()) return {};
  const Stopwatch clock;
  std::map<int, DeviceModel> devices;
  for (PieceJob& piece : pieces_) {
    Target& target = piece.job.problem.target;
    if (!devices.contains(target.capability))
      devices[target.capability] = describe(devices_for(target, options.devices).front());
    target.processors = devices[target.capability].processors;
  }
  drop_stored(options.database, [&](const Job& job, const std::string& device) {
    return device == devices[job.problem.target.capability].model;
  });
  if (pieces_.empty()) return {};

  RunOptions own = with_budget(options);
  const HeadStart head_start(piece_jobs(), sources);
  const std::vector<Job> jobs = weighed(head_start);
  head_start.compile(jobs, head_start_of(jobs.size(), own), own);
  if (own.budget) *own.budget -= clock.seconds();
  return run_jobs(jobs, head_start.sources(), own);
}

RunResult Models::tune_elsewhere(const Runner& run, const std::string& gpu_model, const HeadStart::Sources& sources,
                                 const RunOptions& options) {
  if (pieces_.empty()) return {};
  drop_stored(options.database,
              [&](const Job& /*job*/, const std::string& device) { return device.find(gpu_model) != device.npos; });
  if (pieces_.empty()) return {};
  return run(weighed(HeadStart(piece_jobs(), sources)), with_budget(options));
}

void Models::store(const std::string& database, bool as_promised) const {
  if (models_.empty()) return;
  Store store(database);
  for (const auto& [job, plan, pieces] : models_) {
    const auto is_missing = [&](PieceJob piece) {
      piece.job.wants_any_layout = false;
      return !has_winners(store.connection(), piece.job, [](const std::string& /*device*/) { return true; });
    };
    const auto missing = std::ranges::count_if(pieces, is_missing);
    if (missing > 0 && !as_promised) {
      spdlog::error("{} is not stored, since {} of its {} pieces have no winner", job.title(), missing, pieces.size());
      continue;
    }
    store_model(store, job.subject.source, job.problem, plan);
    spdlog::info("stored {}{}", job.title(),
                 missing > 0 ? fmt::format(", which will run once {} more pieces have winners", missing) : "");
  }
}

}  // namespace tilewright::tuner
