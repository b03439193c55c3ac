// The commands of `tilewright`. They print their results, and throw when they fail.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/run_jobs.h"

namespace tilewright::cli {

// What was typed. Each command uses some of it.
struct Arguments {
  tuner::Settings settings;  // With the operator, under `op`.
  std::vector<std::string> databases = {"tilewright.db"};
  bool names_database = false;
  std::vector<std::string> words;  // Other positional arguments.
  std::string format;              // Empty where it is not given, which prints a table.
  std::string output;
  std::vector<int> devices;

  std::string emit;

  int compile_threads = 0;
  bool compile_only = false;
  std::optional<int> limit;
  std::string shard;
  std::string ray;
  std::string gpu_model;

  std::vector<std::string> outputs;
  std::vector<std::string> weights;
  bool reference = false;
  bool allow_untuned = false;
  bool allow_sibling = false;
  bool no_overlap = false;
  int turns = 5;

  int candidate_limit() const { return limit.value_or(64); }
  const std::string& database() const { return databases.front(); }
  std::string setting(const std::string& name) const { return tuner::joined(settings, name); }
};

// Says so where a flag was given that does nothing `here`: "with --ray".
void warn_if_idle(bool is_given, std::string_view flag, std::string_view here);

void check(const Arguments& arguments);
void space(const Arguments& arguments);
void compile(const Arguments& arguments);
void explain(const Arguments& arguments);
std::vector<LaunchSummary> explain_launches(const Problem& problem, const Config& config, const SizePoint& point);
void tune(const Arguments& arguments);
void serve_compiler(const std::string& scratch_folder);  // For `tune`, which starts such processes.
void run(const Arguments& arguments);
void bench(const Arguments& arguments);

void db_list(const Arguments& arguments);
void db_show(const Arguments& arguments);
void db_best(const Arguments& arguments);
void db_trials(const Arguments& arguments);
void db_sql(const Arguments& arguments);
void db_merge(const Arguments& arguments);
void db_export(const Arguments& arguments);
void db_prune(const Arguments& arguments);
void report(const Arguments& arguments);

}  // namespace tilewright::cli
