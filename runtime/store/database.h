// Reads the part of a database that ships: operators, their dispatch tables and their winners' code.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/plan/model.h"
#include "runtime/store/sqlite.h"

namespace tilewright::runtime {

inline constexpr int64_t kApplicationId = 0x54574442;
inline constexpr int64_t kDatabaseFormat = 2;

// A model is stored as a tuning of its operator, with one interval and one kernel, whose plan is the model's text.
// That tuning has this for its model of device: it runs wherever its pieces are tuned.
inline constexpr const char* kAnyDevice = "any";

// Throws unless the connection is to a Tilewright database of a format that we know.
void check_format(const sqlite::Connection& connection);

struct StoredInterval {
  struct Bound {
    int64_t min;
    int64_t max;
  };

  std::string shape;
  bool tuned = true;
  std::vector<Bound> bounds;     // One for each size.
  std::vector<int64_t> kernels;  // The variants, best first.
};

struct StoredTuning {
  std::string shape;
  std::string target;         // Of the code.
  std::string device_target;  // Of the device that measured it.
  std::string model;
  std::vector<StoredInterval> intervals;
};

// An operator with one binding of its type parameters.
struct StoredOperator {
  std::string types;
  std::string content;
  std::string signature_text;
  plan::Signature signature;
  std::vector<StoredTuning> tunings;  // Latest first.
  std::string revision;               // Of the text, for all its types and variants. Empty if unknown.
  std::string stale_note;             // For messages: the other bindings that are stale, if any.
};

struct StoredKernel {
  std::string config;
  plan::Plan plan;
  plan::Code code;
  std::optional<plan::Model> model;  // In place of the plan and the code.
};

// Thread-safe. It never writes, and holds no lock between calls.
class Database {
 public:
  explicit Database(const std::string& path);
  // The bytes must outlive it.
  Database(const void* image, size_t bytes);

  const std::string& name() const { return connection_.name(); }

  // Of the operators that have winners, sorted, without the pieces of models.
  std::vector<std::string> operator_names() const;
  // The bindings of its types, "" for none, that were tuned only for an earlier text of the operator.
  std::vector<std::string> stale_types(const std::string& name) const;
  // Most recently tuned first.
  std::vector<StoredOperator> read_operators(const std::string& name) const;
  // Refuses a kernel whose checksum is wrong, or that an interval would run for other sizes or text than its own.
  StoredKernel read_kernel(const StoredOperator& owner, int64_t kernel) const;

 private:
  template <typename Read>
  auto consistently(const Read& read) const;

  mutable std::mutex mutex_;
  mutable sqlite::Connection connection_;
};

}  // namespace tilewright::runtime
