// An operator's parameters, bound to a set of weights.
#pragma once

#include "runtime/dispatch/arguments.h"
#include "runtime/model/sequence.h"
#include "runtime/weights/weights.h"

namespace tilewright::runtime {

// It does not change once it is made. It refers to the overloads and the placement.
class Binding {
 public:
  // Checks the weights against the operator's stored types, loads them, and runs its preparations.
  Binding(std::span<const StoredOperator> overloads, Placements& placements, const DispatchPolicy& policy,
          std::shared_ptr<Weights> weights);

  // Those that the weights fit, with only the parameters that are left, and no tunings.
  std::span<const StoredOperator> overloads() const { return overloads_; }
  size_t original_overload(size_t overload) const { return original_overloads_[overload]; }
  std::span<const int> open_parameters() const { return open_parameters_; }
  // Gives an argument for each of the original's parameters. It leaves out the open ones, and those that it settles.
  void fill(std::vector<DLTensor>& arguments, BoundArguments::Room& room) const;

  const Placement& placement() const { return *placement_; }
  // The model's calls, less its preparations.
  const Sequence& sequence_of(const LoadedModel& model) const;
  void make_room(Sequence::State& state) const;

 private:
  void find_weights(std::span<const StoredOperator> overloads);
  void take(int index, const plan::Parameter& parameter, const std::string& operator_name);
  void keep_fitting(std::span<const StoredOperator> overloads, const DispatchPolicy& policy);
  plan::Signature with_weights_names(plan::Signature signature) const;
  void check_types(const plan::Signature& signature) const;
  void prepare(const plan::Signature& signature, std::span<const int64_t> sizes, DispatchTable& table);
  SharedMemory load(int index, const plan::Signature& signature);
  void keep_loaded(const plan::Signature& signature);

  std::shared_ptr<Weights> set_;  // Declared first, so that it outlives the memory.
  Placement* placement_ = nullptr;
  const plan::Signature* signature_ = nullptr;    // The original's, where the weights fit only one.
  std::vector<std::shared_ptr<Weight>> weights_;  // These three have an entry for each of the original's parameters.
  std::vector<DLTensor> arguments_;
  std::vector<int> is_read_by_calls_;
  std::vector<int> open_parameters_;
  std::vector<size_t> original_overloads_;
  std::vector<StoredOperator> overloads_;
  std::vector<SharedMemory> memory_;
  std::map<const LoadedModel*, std::unique_ptr<Sequence>> sequences_;
};

}  // namespace tilewright::runtime
