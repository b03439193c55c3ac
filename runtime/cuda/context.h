// Scopes that change this thread's CUDA state and put it back.
#pragma once

#include "runtime/cuda/driver.h"

namespace tilewright::cuda {

// Makes a context current. It does not throw, so that destructors can use it.
class ContextScope {
 public:
  explicit ContextScope(Context context) : result_(driver().cuCtxPushCurrent(context)) {}
  ContextScope(const ContextScope&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~ContextScope() {
    Context popped = nullptr;
    if (result_ == kSuccess) driver().cuCtxPopCurrent(&popped);
  }

  Result result() const { return result_; }

 private:
  Result result_;
};

// Lets this thread load code and manage memory without breaking a graph capture, its own or another thread's.
class RelaxedCaptureScope {
 public:
  RelaxedCaptureScope() : result_(driver().cuThreadExchangeStreamCaptureMode(&mode_)) {}
  RelaxedCaptureScope(const RelaxedCaptureScope&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~RelaxedCaptureScope() {
    if (result_ == kSuccess) driver().cuThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  CaptureMode mode_ = CaptureMode::Relaxed;
  Result result_;
};

}  // namespace tilewright::cuda
