// The schedules of one problem: listing them, ranking them and compiling one. All of it is thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/compiled.h"
#include "compiler/config.h"
#include "compiler/problem.h"

namespace tilewright {

enum class Stage { Ir, Stmt, Llvm, Ptx, Cubin };

// Every configuration is correct over the whole of the problem's size ranges, where its plan's preconditions hold.
class Space {
 public:
  explicit Space(Problem problem);
  ~Space();

  const Problem& problem() const;

  // The complete, legal configurations worth timing at `point`, lowest estimate first; never empty.
  // Level 0 gives one, 1 a short list and 2 all. They assume contiguous, aligned tensors.
  std::vector<Config> candidates(int level, const SizePoint& point) const;

  // Legal configurations a small step from `config`, lowest estimate first.
  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const;

  // A rough time in microseconds, good for ranking only.
  double estimate(const Config& config, const SizePoint& point) const;

  // The configuration without preconditions: any strides, any alignment, any size in range.
  Config general() const;

  // Gives the knobs that `partial` leaves out their defaults. A UserError lists the legal choices.
  Config complete(const Config& partial) const;

  Compiled compile(const Config& config) const;
  std::string emit(const Config& config, Stage stage) const;

 private:
  struct Steps;
  std::unique_ptr<const Steps> steps_;
};

}  // namespace tilewright
