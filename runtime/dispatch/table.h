// One operator's dispatch table on one device: from sizes to an interval, and from its variants to loaded code.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "runtime/launch/executable.h"
#include "runtime/store/database.h"

namespace tilewright::runtime {

struct DispatchPolicy {
  bool allow_untuned_sizes = false;
  bool allow_sibling_device = false;
  std::string target;  // Only code for this one; any, where empty.
};

// The values are those of `tw_fallback`.
enum class Fallback { None, AnyLayout, UntunedSizes };

class LoadedModel;

struct Choice {
  const Executable* executable = nullptr;  // Null for a model, and where there is nothing to write.
  const char* config = "";
  const char* interval = "";
  int64_t workspace_bytes = 0;
  Fallback fallback = Fallback::None;
  const char* unmet = "";  // With AnyLayout, the precondition that kept the variant before it from running.
  size_t launches = 0;
  const LoadedModel* model = nullptr;  // A table leaves its workspace, fallback and launches to one of its sequences.
};

// Thread-safe. It refers to all that it was made from. Once a variant is loaded, choosing it takes no lock.
class DispatchTable {
 public:
  DispatchTable(const Database& database, const StoredOperator& stored, Device& device, const DispatchPolicy& policy);

  bool is_empty() const { return rows_.empty(); }

  // The first variant that takes the call. Where there is none, the error says what is stored.
  Choice choose(const Call& call);
  // Returns how many kernels there are.
  size_t load_all();

  // What calls with these sizes could run. Negative sizes, and all of an empty list, stand for any value.
  struct Coverage {
    std::vector<const LoadedModel*> models;
    bool has_kernels = false;
  };
  Coverage coverage(std::span<const int64_t> sizes);
  // Throws where that is nothing.
  void require(std::span<const int64_t> sizes);

  [[noreturn]] void fail_as_untuned(std::span<const int64_t> sizes);

 private:
  struct Kernel {
    int64_t id;
    const StoredInterval* interval;  // One that has it.
    std::string config;
    std::unique_ptr<Executable> executable;
    std::shared_ptr<const LoadedModel> model;  // In its place.
    std::atomic<bool> is_loaded = false;
  };

  struct Row {
    const StoredInterval* interval;
    bool is_model;
    std::vector<Kernel*> variants;
  };

  void add_rows(const StoredTuning& tuning, bool tuned);
  size_t first_row(std::span<const int64_t> sizes);
  const Kernel& load(Kernel& kernel);

  const Database& database_;
  const StoredOperator& stored_;
  Device& device_;
  const DispatchPolicy& policy_;
  std::mutex loading_;
  std::map<int64_t, Kernel> kernels_;
  std::vector<Row> rows_;  // In the order in which they are tried.
  // The first row for recent sizes, each beside a hash of them, so that a long table costs no more than a short one.
  std::array<std::atomic<uint64_t>, 256> recent_{};
};

}  // namespace tilewright::runtime
