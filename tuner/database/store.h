// The database as tuners write it. Each change is one transaction, so any number of them may share a file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/compiled.h"
#include "compiler/config.h"
#include "compiler/load.h"
#include "runtime/store/sqlite.h"
#include "tuner/common/box.h"
#include "tuner/common/trial.h"
#include "tuner/common/work.h"

namespace tilewright::tuner {

using RowId = int64_t;

struct KernelRow {
  RowId id = 0;
  bool has_code = false;
};

struct TrialRow {
  RowId point = 0;
  RowId kernel = 0;
  Phase phase = Phase::Search;
  Outcome outcome;
  int64_t finished_at = 0;  // The same for kernels that were timed in turns.
};

struct IntervalRow {
  Box box;
  std::vector<RowId> variants;
  bool is_tuned = true;
  std::optional<RowId> point;
  std::optional<double> p50_us;
};

// For reading. Throws unless it is a database of ours.
std::unique_ptr<sqlite::Connection> open_for_reading(const std::string& path);

struct StoredCode {
  KernelCode code;
  bool is_sound = false;  // By its checksum.
};

// Nothing where the kernel did not compile, or was pruned.
std::optional<StoredCode> read_code(const sqlite::Connection& connection, RowId kernel);

class Store {
 public:
  // Makes the file if there is none.
  explicit Store(const std::string& path);
  Store(const Store&) = delete;
  ~Store();

  const sqlite::Connection& connection() const { return connection_; }

  // These find the row, or add it.
  RowId add_problem(const OperatorSource& source, const Problem& problem, const std::string& compiler);
  RowId add_tuning(RowId problem, const DeviceModel& device, Method method, bool prefetch, const std::string& inputs);
  RowId add_point(RowId tuning, const std::string& shape, const Work& work, const std::string& precision = "");

  std::map<Config, KernelRow> kernels(RowId problem) const;
  RowId add_kernel(RowId problem, const Config& config, const Compiled& compiled, double seconds);
  RowId add_failed_kernel(RowId problem, const Config& config, const std::string& error);
  // For `tilewright-measure` to time at `point`; with an empty one, to keep as the variant without preconditions.
  void add_candidate(RowId kernel, const std::string& point, double estimate_us);
  // Nothing where the code was pruned, or is damaged, in which case it is dropped.
  std::optional<KernelCode> code(RowId kernel);

  std::vector<TrialRow> trials(RowId tuning) const;  // Oldest first.
  void add_trials(std::vector<TrialRow>& trials);    // Sets their time.

  void set_intervals(RowId tuning, const std::vector<std::string>& sizes, const std::vector<IntervalRow>& intervals);

  // The winners of the operator's other tunings on this device, each with the shape where it won.
  std::vector<std::pair<std::string, Config>> other_winners(RowId tuning) const;

 private:
  sqlite::Connection connection_;
};

}  // namespace tilewright::tuner
