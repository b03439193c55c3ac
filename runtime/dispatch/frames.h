// Working memory for calls that need more than the stack has: those of models, and of operators with bound weights.
#pragma once

#include <list>
#include <mutex>

#include "runtime/dispatch/arguments.h"
#include "runtime/model/sequence.h"

namespace tilewright::runtime {

struct Frame {
  std::vector<DLTensor> arguments;  // The caller's among the bound ones.
  BoundArguments::Room room;
  Sequence::State sequence;
};

// Thread-safe. There are as many frames as there were ever calls at once.
class Frames {
 public:
  // Takes a frame when it is first used, so that other calls pay nothing.
  class Loan {
   public:
    explicit Loan(Frames& frames) : frames_(frames) {}
    Loan(const Loan&) = delete;
    ~Loan() {
      if (taken_.empty()) return;
      const std::scoped_lock lock(frames_.mutex_);
      frames_.idle_.splice(frames_.idle_.begin(), taken_);
    }

    Frame* operator->() {
      if (taken_.empty()) take();
      return &taken_.front();
    }

   private:
    [[gnu::noinline]] void take() {
      const std::scoped_lock lock(frames_.mutex_);
      if (frames_.idle_.empty()) frames_.idle_.emplace_back();
      taken_.splice(taken_.end(), frames_.idle_, frames_.idle_.begin());
    }

    Frames& frames_;
    std::list<Frame> taken_;
  };

 private:
  std::mutex mutex_;
  std::list<Frame> idle_;
};

}  // namespace tilewright::runtime
