// The commands of `tilewright`. They print their results, and throw when they fail.
#pragma once

#include <string>
#include <vector>

#include "tuner/run_jobs.h"

namespace tilewright::cli {

// What was typed. Each command uses some of it.
struct Arguments {
  tuner::Settings settings;  // With the operator, under `op`.
  std::vector<std::string> databases = {"tilewright.db"};
  std::vector<std::string> words;  // Other positional arguments.
  std::string format = "table";
  std::string output;
  std::vector<int> devices;

  std::string emit;

  int compile_threads = 0;
  bool compile_only = false;
  int limit = 64;
  std::string shard;
  std::string ray;
  std::string gpu_model;

  std::vector<std::string> outputs;
  bool allow_untuned = false;
  bool allow_sibling = false;
  bool no_overlap = false;
  int turns = 5;

  const std::string& database() const { return databases.front(); }
  std::string setting(const std::string& name) const { return tuner::joined(settings, name); }
};

void check(const Arguments& arguments);
void space(const Arguments& arguments);
void compile(const Arguments& arguments);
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
