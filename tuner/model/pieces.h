// The jobs that tune the pieces of models.
#pragma once

#include <string>
#include <vector>

#include "compiler/model/cut.h"
#include "tuner/job/job.h"

namespace tilewright::tuner {

struct PieceJob {
  Job job;
  int calls = 0;      // In one run of each model that has it. Preparations do not count.
  std::string place;  // Of its first call: `net.tw:4-9`.
};

// Whether it is a model, or `--cut` asks to treat it as one.
bool is_to_be_cut(const ir::Operator& op, const Settings& settings);

// Adds those of `cut` that `pieces` lacks, under the settings of `model`, which is what was cut.
void add_pieces(const Job& model, const model::Cut& cut, std::vector<PieceJob>& pieces);

}  // namespace tilewright::tuner
