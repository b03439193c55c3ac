#include "tuner/measure/examiner.h"

#include <algorithm>
#include <thread>

#include "compiler/ir/signature.h"
#include "tuner/common/time_sheet.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {
namespace {

constexpr uint64_t kSampleSeed = 1;
constexpr int64_t kLeastSample = 2048;
constexpr int64_t kBriefWork = 1 << 26;

// As many elements as the reference computes in a fraction of a second.
reference::Sampling sampling_for(const ir::Operator& op, const SizePoint& point) {
  constexpr double kFlopsPerCore = 4e6;
  double largest_output = 1;
  for (int parameter = 0; parameter < ir::parameter_count(op); ++parameter) {
    if (!is_written(op.tensors[parameter].role)) continue;
    largest_output = std::max(largest_output, element_count(op, parameter, point));
  }
  const double share = kFlopsPerCore * std::thread::hardware_concurrency() / std::max(work_at(op, point).flops, 1.0);
  return {static_cast<int64_t>(std::clamp<double>(share * largest_output, kLeastSample, 1 << 16)), kSampleSeed};
}

// The float tensors whose values the user has a say in.
std::vector<int> users_floats(const ir::Operator& op, const Inputs& inputs) {
  std::vector<int> floats;
  for (int id = 0; id < ir::parameter_count(op); ++id) {
    const bool is_tensor = is_float(op.tensors[id].type) && !op.tensors[id].shape.empty();
    if (is_tensor && (inputs.given.contains(id) || inputs.bounds.contains(id))) floats.push_back(id);
  }
  return floats;
}

}  // namespace

Examiner::Examiner(const ir::Operator& op, const Inputs& inputs, SizePoint point)
    : op_(op), inputs_(inputs), point_(std::move(point)) {
  const reference::Arguments timed = inputs.at(op, point_);
  const Activity activity("computing the reference");
  const reference::Sampling sampling = sampling_for(op, point_);
  const bool are_random = users_floats(op, inputs).empty();
  exam_ = reference::set_exam(op, timed, sampling, are_random);
  strength_ = reference::strength_of(exam_.expectation);
  if (are_random || (exam_.is_complete() && strength_.blind_spot.empty())) return;
  replaces_users_floats_ = true;
  exam_ = reference::set_exam(op, with_random_floats(timed), sampling, true);
  strength_ = reference::strength_of(exam_.expectation);
}

reference::Arguments Examiner::with_random_floats(reference::Arguments timed) const {
  const reference::Arguments random = Inputs().at(op_, point_);
  for (int id : users_floats(op_, inputs_)) timed.tensors[id] = random.tensors[id];
  return timed;
}

reference::Arguments Examiner::checked_arguments(const reference::Arguments& timed) const {
  const Activity activity("drawing inputs");
  return in_pattern(op_, replaces_users_floats_ ? with_random_floats(timed) : timed, exam_.premises.pattern);
}

const reference::Expectation& Examiner::expect_steps(std::map<int, reference::HostTensor> intermediates,
                                                     bool thorough) const {
  const Activity activity("computing the reference of each step");
  std::vector<size_t> digest = {thorough};
  for (const auto& [id, values] : intermediates) {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.held_bytes());
    digest.insert(digest.end(), {static_cast<size_t>(id), std::hash<std::string_view>()(bytes)});
  }
  if (digest == latest_steps_.first) return latest_steps_.second;

  const reference::Arguments arguments = checked_arguments(inputs_.at(op_, point_));
  reference::Premises premises = exam_.premises;
  premises.intermediates = std::move(intermediates);
  reference::Sampling sampling{thorough ? 4 * kLeastSample : kLeastSample / 4, kSampleSeed};
  if (!thorough || strength_.blind_spot.empty()) sampling.most_work = kBriefWork;
  latest_steps_ = {digest, reference::expect(op_, arguments, sampling, premises)};
  return latest_steps_.second;
}

}  // namespace tilewright::tuner
