// A stored operator, ready to be called: what a `tw_operator` holds. tilewright.h documents the calls.
#pragma once

#include <memory>
#include <span>

#include "runtime/dispatch/frames.h"
#include "runtime/dispatch/placement.h"
#include "runtime/include/tilewright/tilewright.h"

namespace tilewright::runtime {

class Binding;
class Weights;

struct Request {
  std::span<const DLTensor> arguments;
  std::span<const tw_size> sizes;
  Stream stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool overlap = true;
  bool prefetch_const = false;
};

// The launches that fell back.
struct Fallbacks {
  uint64_t any_layout_calls = 0;
  uint64_t untuned_size_calls = 0;
  const char* unmet = "";  // Of the latest that fell to the any-layout kernel.
};

// Thread-safe. Every function throws Error when it fails.
class Operator {
 public:
  Operator(std::shared_ptr<const Database> database, const std::string& name, std::string_view types = "",
           DispatchPolicy policy = {});
  // `unbound` without the parameters that `weights` has. The two share their loaded code, and either may go first.
  Operator(const Operator& unbound, std::shared_ptr<Weights> weights);
  ~Operator();

  // Most recently tuned first. They differ in their element types alone.
  std::span<const StoredOperator> overloads() const { return overloads_; }

  void launch(const Request& request) { dispatch(request, Step::Launch); }
  // For a caller with an allocator of its own. Gives 0 once launched, or else the bytes of workspace to come back with.
  int64_t launch_unless_workspace_is_needed(const Request& request) {
    return dispatch(request, Step::LaunchWithoutWorkspace).workspace_bytes;
  }
  void prepare(const Request& request) { dispatch(request, Step::Prepare); }
  // The executable belongs to the context that a launch from this thread would use.
  Choice select(const Request& request) { return dispatch(request, Step::Select); }
  void prepare_all(DLDevice device);
  // For the work on a GPU's stream, in the context that a launch from this thread would use.
  void wait(DLDevice gpu, Stream stream);
  Fallbacks fallbacks() const { return {any_layout_calls_, untuned_size_calls_, latest_unmet_}; }

  // Fills a shape for each parameter and a value for each size. Outputs may be left out.
  const StoredOperator& infer(const Request& request, std::span<tw_shape> shapes, std::span<int64_t> sizes) const;

 private:
  enum class Step { Select, Prepare, Launch, LaunchWithoutWorkspace };

  struct Opened {
    Opened(std::shared_ptr<const Database> from, const std::string& name, std::string_view types, DispatchPolicy how);

    std::shared_ptr<const Database> database;
    DispatchPolicy policy;
    std::vector<StoredOperator> overloads;
    Placements placements;
  };

  // The caller's arguments among the bound ones, if any.
  std::span<const DLTensor> all_arguments(const Request& request, Frames::Loan& frame) const;
  size_t original_overload(size_t overload) const;
  Choice dispatch(const Request& request, Step last_step);
  void count_fallback(const Choice& choice);

  std::shared_ptr<Opened> opened_;
  std::unique_ptr<const Binding> binding_;
  std::span<const StoredOperator> overloads_;  // With the parameters that a call passes.
  mutable Frames frames_;
  std::atomic<uint64_t> any_layout_calls_ = 0;
  std::atomic<uint64_t> untuned_size_calls_ = 0;
  std::atomic<const char*> latest_unmet_ = "";
};

}  // namespace tilewright::runtime
