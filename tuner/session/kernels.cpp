#include "tuner/session/kernels.h"

#include <spdlog/spdlog.h>

#include "compiler/ir/signature.h"
#include "compiler/waits.h"
#include "runtime/plan/text.h"
#include "tuner/common/interrupts.h"
#include "tuner/common/time_sheet.h"

namespace tilewright::tuner {

using namespace std::chrono_literals;

Kernels::Kernels(const Job& job, const Box& sizes, const CandidateSource& source, Store& store, CompilePool& pool)
    : store_(store), pool_(pool), signature_(ir::signature_of(job.problem.op)) {
  const Activity activity("planning");
  Problem problem = job.problem;
  problem.sizes = sizes;
  candidates_ = source(problem);
  problem_ = store.add_problem(job.subject.source, problem, job.compiler);
  known_ = store.kernels(problem_);
}

Kernels::~Kernels() {
  for (auto& [config, pending] : pending_) pending.stop.request_stop();
}

void Kernels::request(const Config& config) {
  const auto known = known_.find(config);
  if ((known != known_.end() && known->second.has_code) || pending_.contains(config) || failed_.contains(config))
    return;
  if (derive(config)) return;
  Pending& pending = pending_[config];
  const auto task = std::make_shared<std::packaged_task<Result()>>(
      [config, candidates = candidates_, stop = pending.stop.get_token()] {
        Result result;
        const Stopwatch watch;
        try {
          if (!stop.stop_requested()) result.compiled = candidates->compile(config, stop);
        } catch (const std::exception& error) {
          result.error = error.what();
        }
        result.seconds = watch.seconds();
        return result;
      });
  pending.result = task->get_future();
  pool_.submit([task] { (*task)(); });
}

// Waits change only the plan, so a kernel that is stored without them needs no compiler.
bool Kernels::derive(const Config& config) {
  const auto base = config.knobs.contains(kWaitKnob) ? known_.find(with_waits(config, {})) : known_.end();
  std::optional<KernelCode> stored = base == known_.end() ? std::nullopt : store_.code(base->second.id);
  if (!stored) return false;
  Compiled compiled{plan::parse_plan(stored->plan_text, signature_), stored->code, stored->intermediates};
  apply_waits(config, compiled.plan);
  known_[config] = {store_.add_kernel(problem_, config, compiled, 0), true};
  return true;
}

bool Kernels::is_ready(const Config& config) const {
  const auto found = pending_.find(config);
  return found == pending_.end() || found->second.result.wait_for(0s) == std::future_status::ready;
}

void Kernels::cancel(const Config& config) {
  if (!is_ready(config)) pending_.extract(config).mapped().stop.request_stop();
}

void Kernels::collect(const Config& config) {
  if (!is_ready(config)) {
    const Activity activity(kWaitingForCompilers);
    while (pending_.at(config).result.wait_for(50ms) != std::future_status::ready) stop_if_interrupted();
  }
  const Activity activity("storing kernels");
  const Result result = pending_.extract(config).mapped().result.get();
  compile_seconds_ += result.seconds;
  if (result.compiled) {
    known_[config] = {store_.add_kernel(problem_, config, *result.compiled, result.seconds), true};
  } else {
    known_[config] = {store_.add_failed_kernel(problem_, config, result.error), false};
    failed_.insert(config);
    spdlog::debug("{} does not compile: {}", config.text(), result.error);
    if (first_error_.empty()) first_error_ = fmt::format("{} does not compile: {}", config.text(), result.error);
  }
}

std::optional<KernelCode> Kernels::code(const Config& config) {
  while (!failed_.contains(config)) {
    request(config);
    if (pending_.contains(config)) {
      collect(config);
    } else if (std::optional<KernelCode> code = store_.code(known_[config].id)) {
      return code;
    } else {
      known_[config].has_code = false;
    }
  }
  return std::nullopt;
}

std::optional<plan::Plan> Kernels::plan(const Config& config) {
  const std::optional<KernelCode> found = code(config);
  return found ? std::optional(plan::parse_plan(found->plan_text, signature_)) : std::nullopt;
}

std::vector<int64_t> Kernels::size_multiples(const Config& config) {
  std::vector<int64_t> multiples = plan(config).value_or(plan::Plan()).size_multiples;
  multiples.resize(signature_.sizes.size(), 1);
  return multiples;
}

}  // namespace tilewright::tuner
