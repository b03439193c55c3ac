#include "tools/cli/bench_model.h"

#include "runtime/dispatch/dlpack.h"
#include "runtime/weights/weights.h"
#include "tuner/common/stopwatch.h"

namespace tilewright::cli {

BoundModel::BoundModel(const runtime::Operator& unbound, const DeviceArguments& tensors, tuner::Rig& rig, bool overlap)
    : rig_(rig) {
  const std::span<const runtime::StoredOperator> overloads = unbound.overloads();
  const std::vector<plan::Parameter>& parameters = overloads.front().signature.parameters;
  const auto weights = std::make_shared<runtime::Weights>(tensors.place());
  for (int i = 0; i < std::ssize(parameters); ++i) {
    const DLTensor& tensor = tensors.tensors()[i];
    if (parameters[i].role != plan::Role::Const) {
      arguments_.push_back(tensor);
    } else if (!runtime::is_left_out(tensor)) {
      weights->add(parameters[i].name, tensor);
    }
    if (parameters[i].role != plan::Role::InOut || is_float(parameters[i].type)) continue;
    counters_.push_back({tensor.data, rig.device().allocate(tensors.bytes_of(i)), tensors.bytes_of(i)});
    rig.device().copy(counters_.back().at_first.get(), tensor.data, tensors.bytes_of(i), rig.stream());
  }
  op_ = std::make_unique<runtime::Operator>(unbound, weights);
  request_ = {.arguments = arguments_, .sizes = tensors.sizes(), .stream = rig.stream(), .overlap = overlap};
  choice_ = op_->select(request_);
  workspace_ = rig.device().allocate(choice_.workspace_bytes);
  request_.workspace = workspace_.get();
  request_.workspace_bytes = choice_.workspace_bytes;
}

void BoundModel::restore_counters() {
  for (const Counter& counter : counters_) {
    rig_.device().copy(counter.tensor, counter.at_first.get(), counter.bytes, rig_.stream());
  }
}

std::vector<double> BoundModel::time(tuner::Method method, int count) {
  const tuner::Task launch = [this] { op_->launch(request_); };
  if (method == tuner::Method::Graph && !graph_) graph_ = rig_.record(launch);
  const tuner::Task& call = method == tuner::Method::Graph ? graph_ : launch;
  call();
  std::vector<double> samples;
  for (int sample = 0; sample < count; ++sample) {
    restore_counters();
    if (method != tuner::Method::Wall) {
      samples.push_back(rig_.time(call, 1).front());
      continue;
    }
    rig_.device().synchronize();
    const tuner::Stopwatch watch;
    call();
    rig_.device().synchronize();
    samples.push_back(watch.seconds() * 1e6);
  }
  restore_counters();
  return samples;
}

}  // namespace tilewright::cli
