// Runs a model's work on weights alone, once.
#pragma once

#include "runtime/model/loaded_model.h"
#include "runtime/weights/weights.h"

namespace tilewright::runtime {

class Preparation {
 public:
  // `serials` tells the weight of each parameter. `sizes` are negative where the weights leave them open.
  // This sets memory aside for each result that later calls read and that `prepared` lacks.
  Preparation(const LoadedModel& model, std::span<const int64_t> sizes, std::span<const int64_t> serials,
              Device& device, const PreparedMemory& prepared);

  // The parameters that `run` reads, and those that the sequence that it returns does.
  void mark_parameters(std::vector<int>& read_now, std::vector<int>& read_later) const;

  // Waits for the results, and adds them to `prepared` and to `memory`. Returns the model's other calls, which need
  // them.
  std::unique_ptr<Sequence> run(std::span<const plan::Operand> operands, PreparedMemory& prepared,
                                std::vector<SharedMemory>& memory) const;

 private:
  void digest_results(std::span<const int64_t> serials);
  void select_calls();
  bool writes(int call, size_t argument) const;
  void require_known(std::span<const plan::Formula> formulas, int call) const;

  const LoadedModel& model_;
  Device& device_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> digests_;  // These three have an entry for each temporary.
  std::vector<SharedMemory> results_;
  std::vector<void*> to_compute_;
  std::vector<int> calls_now_;
  std::vector<int> calls_later_;
};

}  // namespace tilewright::runtime
