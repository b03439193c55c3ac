// A database in a temporary folder, filled as a tuner would fill it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/store/database.h"

namespace tilewright::test {

struct Interval {
  std::vector<runtime::StoredInterval::Bound> bounds;
  std::vector<runtime::StoredKernel> variants;
  bool tuned = true;
};

struct Tuning {
  plan::Signature signature;
  std::vector<Interval> intervals;
  std::string types;
  std::string content = "first text";
  std::string target = "host";
  std::string device_target;  // `target`, where empty.
  std::string model;          // This machine's CPU, where empty.
};

class ScratchDatabase {
 public:
  explicit ScratchDatabase(const std::string& file_name = "test.db");
  ScratchDatabase(const ScratchDatabase&) = delete;
  ~ScratchDatabase();

  std::string path() const { return path_; }
  std::string bytes() const;
  void overwrite(const std::string& bytes) const;
  void execute(const std::string& sql) const;

  // Each is later than the last.
  void add(const std::vector<Tuning>& tunings);
  void add(const Tuning& tuning) { add(std::vector{tuning}); }

 private:
  std::filesystem::path path_;
  int64_t clock_ = 0;
};

}  // namespace tilewright::test
