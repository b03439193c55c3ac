#include "tuner/session/referee.h"

#include <spdlog/spdlog.h>

#include "tuner/common/interrupts.h"
#include "tuner/common/precision.h"
#include "tuner/measure/devices.h"

namespace tilewright::tuner {
namespace {

// A trial's message starts with its layout's note.
const std::map<Layout, std::string> kLayoutNotes = {
    {Layout::Strided, "misaligned and strided"}, {Layout::Sliced, "column slices"}, {Layout::Padded, "padded views"}};
constexpr int kWarningsPerStatus = 5;

double time_limit_for(const Job& job, const SizePoint& point, Phase phase, double rival_us) {
  if (job.time_limit) return *job.time_limit;
  const bool is_host = job.problem.target.is_host();
  const Work work = work_at(job.problem.op, point);
  const double limit = is_host ? 10 + (work.flops + work.bytes) / 1e8 : 5 + work.flops / 1e12;
  if (phase == Phase::Check) return 6 * limit;  // The variant without preconditions may be very slow.
  return rival_us > 0 ? std::min(limit, (is_host ? 5 : 1.5) + 200 * rival_us / 1e6) : limit;
}

}  // namespace

Referee::Referee(const Job& job, RowId tuning, Store& store, Worker& worker, const CompilePool& pool)
    : job_(job), tuning_(tuning), store_(store), worker_(worker), pool_(pool) {
  for (const TrialRow& trial : store.trials(tuning)) {
    if (trial.outcome.passed() || !job.retries_failures) remember(trial);
  }
  for (const auto& [key, outcome] : outcomes_) {
    if (!outcome.disqualifies()) continue;
    disqualified_.insert(key.kernel);
    first_failure_ = "in an earlier run (--retry-failed tries again): " + outcome.message;
  }
}

void Referee::remember(const TrialRow& trial) {
  Layout layout = Layout::Dense;
  for (const auto& [noted, note] : kLayoutNotes) layout = trial.outcome.message.starts_with(note) ? noted : layout;
  const bool is_new =
      outcomes_.insert_or_assign({trial.point, trial.kernel, trial.phase, layout}, trial.outcome).second;
  if (is_new && trial.phase == Phase::Search) searched_[trial.point].push_back(trial.kernel);
  if (trial.phase == Phase::Search && trial.outcome.status == Status::Ok)
    points_with_checked_kernels_.insert(trial.point);
  if (trial.phase == Phase::Final && trial.outcome.passed()) {
    contests_[trial.point][trial.finished_at][trial.kernel] = trial.outcome.timing;
  }
}

// A kernel that could not be checked gives way to any that could.
bool Referee::counts(const Outcome& outcome, RowId point) const {
  return outcome.status == Status::Ok || (outcome.passed() && !points_with_checked_kernels_.contains(point));
}

RowId Referee::point_id(const SizePoint& point) {
  RowId& id = point_ids_[point];
  const ir::Operator& op = job_.problem.op;
  if (id == 0) id = store_.add_point(tuning_, shape_text(op.sizes, point), live_work_at(op, point), precision_of(op));
  return id;
}

Request Referee::request_for(const SizePoint& point, Phase phase, double rival_us) const {
  return {
      .subject = job_.subject,
      .point = point,
      .phase = phase,
      .method = job_.method,
      .launch = {true, job_.prefetch_const, time_limit_for(job_, point, phase, rival_us), !job_.problem.allow_atomics},
      .rival_us = rival_us};
}

void Referee::prepare(const SizePoint& point) {
  if (!prepared_.insert(point).second) return;
  const auto busy_seconds = [&] {
    double seconds = 0;
    for (const TimeSheet::Line& line : worker_.time_sheet().lines) {
      if (!line.activity.starts_with(kOpening)) seconds += line.seconds;
    }
    return seconds;
  };
  const double before = busy_seconds();
  worker_.run(request_for(point, Phase::Search, 0));
  fixture_seconds_ += busy_seconds() - before;
}

bool Referee::is_disqualified(const Kernels& kernels, const Config& config) const {
  const auto known = kernels.known().find(config);
  return known != kernels.known().end() && disqualified_.contains(known->second.id);
}

const Outcome* Referee::recorded(const Kernels& kernels, const Config& config, Key key) const {
  const auto known = kernels.known().find(config);
  if (known == kernels.known().end()) return nullptr;
  key.kernel = known->second.id;
  const auto found = outcomes_.find(key);
  return found == outcomes_.end() ? nullptr : &found->second;
}

bool Referee::has_verdict(const Kernels& kernels, const Config& config, const SizePoint& point) {
  return is_disqualified(kernels, config) || recorded(kernels, config, {point_id(point), 0, Phase::Search});
}

// Empty where a kernel does not compile, or where the worker failed and any of several kernels may be to blame.
std::vector<Outcome> Referee::run(Kernels& kernels, const std::vector<Config>& configs, Request request) {
  const Activity activity("keeping records");
  for (const Config& config : configs) {
    std::optional<KernelCode> code = kernels.code(config);
    stop_if_interrupted();
    if (!code) return {};
    request.kernels.push_back(std::move(*code));
  }
  // On the host, compiling would take cores from the kernel being timed.
  if (worker_.device() == kHost && request.phase != Phase::Check) {
    const Activity waiting(kWaitingForCompilers);
    pool_.wait_until_idle();
  }
  std::vector<Outcome> outcomes = worker_.run(request);
  if (configs.size() > 1 && !outcomes[0].passed()) return {};

  std::vector<TrialRow> trials;
  for (size_t i = 0; i < configs.size(); ++i) {
    std::string& message = outcomes[i].message;
    if (request.layout != Layout::Dense)
      message = kLayoutNotes.at(request.layout) + (message.empty() ? "" : ": ") + message;
    trials.push_back({point_id(request.point), kernels.id_of(configs[i]), request.phase, outcomes[i]});
  }
  store_.add_trials(trials);
  for (size_t i = 0; i < configs.size(); ++i) {
    remember(trials[i]);
    if (outcomes[i].disqualifies()) disqualified_.insert(trials[i].kernel);
    announce(configs[i], request, outcomes[i]);
  }
  return outcomes;
}

void Referee::announce(const Config& config, const Request& request, const Outcome& outcome) {
  const int count = ++counts_[outcome.status];
  const std::string result =
      outcome.timing.samples > 0 ? fmt::format("{:.2f} us", outcome.timing.p50) : text_of(outcome.status);
  const std::string line = fmt::format("{} {} at {}: {}{}{}", text_of(request.phase), config.text(),
                                       shape_text(job_.problem.op.sizes, request.point), result,
                                       outcome.message.empty() ? "" : ": ", outcome.message);
  const bool is_news = outcome.disqualifies() && count <= kWarningsPerStatus;
  spdlog::log(is_news ? spdlog::level::warn : spdlog::level::debug, "{}", line);
  if (outcome.disqualifies() && first_failure_.empty()) first_failure_ = line;
  const std::string& disturbance = outcome.conditions.disturbance;
  if (!disturbance.empty() && disturbances_.insert(disturbance).second) {
    spdlog::warn("the GPU is {} (at {} MHz), so times may be high and uneven; such trials are marked", disturbance,
                 outcome.conditions.core_mhz);
  }
}

std::optional<double> Referee::time(Kernels& kernels, const Config& config, const SizePoint& point, double rival_us) {
  if (!has_verdict(kernels, config, point)) {
    prepare(point);
    run(kernels, {config}, request_for(point, Phase::Search, rival_us));
  }
  const Outcome* outcome = recorded(kernels, config, {point_id(point), 0, Phase::Search});
  if (!outcome || !counts(*outcome, point_id(point)) || is_disqualified(kernels, config)) return std::nullopt;
  return outcome->timing.p50;
}

std::vector<Config> Referee::history(const Kernels& kernels, const SizePoint& point) {
  std::map<RowId, const Config*> by_id;
  for (const auto& [config, kernel] : kernels.known()) by_id[kernel.id] = &config;
  std::vector<Config> configs;
  for (RowId kernel : searched_[point_id(point)]) {
    if (by_id.contains(kernel)) configs.push_back(*by_id.at(kernel));
  }
  return configs;
}

Times Referee::standings(const Kernels& kernels, const SizePoint& point) {
  const RowId id = point_id(point);
  Times times;
  for (const auto& [config, kernel] : kernels.known()) {
    const auto found = outcomes_.find({id, kernel.id, Phase::Search});
    if (found == outcomes_.end() || !counts(found->second, id) || disqualified_.contains(kernel.id)) continue;
    times.emplace_hint(times.end(), config, found->second.timing.p50);
  }
  return times;
}

std::map<Config, Timing> Referee::contest(Kernels& kernels, const std::vector<Config>& configs, const SizePoint& point,
                                          int turns) {
  const auto& past = contests_[point_id(point)];
  for (auto held = past.rbegin(); held != past.rend(); ++held) {
    std::map<Config, Timing> times;
    for (const Config& config : configs) {
      const auto found = held->second.find(kernels.id_of(config));
      if (found != held->second.end()) times[config] = found->second;
    }
    if (times.size() == configs.size()) return times;
  }
  if (turns == 0) return {};

  Request request = request_for(point, Phase::Final, 0);
  request.turns = turns;
  const std::vector<Outcome> outcomes = run(kernels, configs, request);
  std::map<Config, Timing> times;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i].passed()) times[configs[i]] = outcomes[i].timing;
  }
  if (outcomes.empty() && configs.size() > 1) {
    for (const Config& config : configs) times.merge(contest(kernels, {config}, point, turns));
  }
  return times;
}

Outcome Referee::check(Kernels& kernels, const Config& config, const SizePoint& point, Layout layout,
                       double most_seconds) {
  if (!kernels.code(config)) {
    if (kernels.known().contains(config)) disqualified_.insert(kernels.id_of(config));
    return {Status::Fault};
  }
  if (is_disqualified(kernels, config)) return {Status::Wrong};
  if (const Outcome* outcome = recorded(kernels, config, {point_id(point), 0, Phase::Check, layout})) {
    return *outcome;
  }
  Request request = request_for(point, Phase::Check, 0);
  request.layout = layout;
  if (!job_.time_limit) request.launch.time_limit = std::min(request.launch.time_limit, most_seconds);
  return run(kernels, {config}, request).at(0);
}

std::string Referee::tally() const {
  int total = 0;
  std::string failures;
  for (const auto& [status, count] : counts_) {
    total += count;
    if (status != Status::Ok) failures += fmt::format(", {} {}", count, text_of(status));
  }
  return fmt::format("{} new trials{}", total, failures);
}

}  // namespace tilewright::tuner
