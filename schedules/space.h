// The schedules of one problem: listing them, ranking them and compiling one. All of it is thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compiler/compiled.h"
#include "compiler/config.h"
#include "compiler/launch_summary.h"
#include "compiler/problem.h"

namespace tilewright {

namespace lowering {
struct LoweredKernel;
}

enum class Stage { Ir, Tiles, Stmt, Llvm, Ptx, Cubin };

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

  // The siblings of a configuration that take views: tensors with a contiguous last axis, and any aligned strides.
  // The first has the same launches. A second follows where tensor cores merge axes, which must then have no gaps.
  std::vector<Config> for_views(const Config& config) const;

  // Gives the knobs that `partial` leaves out their defaults. A UserError lists the legal choices.
  Config complete(const Config& partial) const;
  // False for a released configuration that no longer applies in full. `complete` then follows what it can of it.
  bool fits(const Config& partial) const;

  // Its launches in order, with sizes and estimates at `point`.
  std::vector<LaunchSummary> explain(const Config& config, const SizePoint& point) const;

  // `kernels`, if given, receives the program of one thread for each launch.
  Compiled compile(const Config& config, std::vector<lowering::LoweredKernel>* kernels = nullptr) const;
  std::string emit(const Config& config, Stage stage) const;

 private:
  struct Steps;
  std::unique_ptr<const Steps> steps_;
};

}  // namespace tilewright
