#include "tuner/session/kernels.h"

#include <spdlog/spdlog.h>

#include "compiler/ir/signature.h"
#include "runtime/plan/text.h"
#include "tuner/stopwatch.h"

namespace tilewright::tuner {

Kernels::Kernels(const Job& job, const Box& sizes, const CandidateSource& source, Store& store, CompilePool& pool)
    : store_(store), pool_(pool), signature_(ir::signature_of(job.problem.op)) {
  Problem problem = job.problem;
  problem.sizes = sizes;
  candidates_ = source(problem);
  problem_ = store.add_problem(job.subject.source, problem, job.compiler);
  known_ = store.kernels(problem_);
}

void Kernels::request(const Config& config) {
  const auto known = known_.find(config);
  if ((known != known_.end() && known->second.has_code) || pending_.contains(config) || failed_.contains(config))
    return;
  const auto task =
      std::make_shared<std::packaged_task<Result()>>([config, candidates = candidates_, cancelled = cancelled_] {
        Result result{.was_cancelled = *cancelled};
        const Stopwatch watch;
        try {
          if (!result.was_cancelled) result.compiled = candidates->compile(config);
        } catch (const std::exception& error) {
          result.error = error.what();
        } catch (...) {  // Halide's exceptions have no standard base.
          result.error = "the compiler failed without a message";
        }
        result.seconds = watch.seconds();
        return result;
      });
  pending_[config] = task->get_future();
  pool_.submit([task] { (*task)(); });
}

void Kernels::cancel_requests() { *std::exchange(cancelled_, std::make_shared<std::atomic<bool>>()) = true; }

void Kernels::collect(const Config& config) {
  const Result result = pending_.extract(config).mapped().get();
  if (result.compiled) {
    known_[config] = {store_.add_kernel(problem_, config, *result.compiled, result.seconds), true};
  } else if (!result.was_cancelled) {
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

std::vector<int64_t> Kernels::size_multiples(const Config& config) {
  const std::optional<KernelCode> found = code(config);
  std::vector<int64_t> multiples;
  if (found) multiples = plan::parse_plan(found->plan_text, signature_).size_multiples;
  multiples.resize(signature_.sizes.size(), 1);
  return multiples;
}

}  // namespace tilewright::tuner
