// A stored model on one device, with the dispatch table of each of its pieces.
#pragma once

#include <list>

#include "runtime/dispatch/table.h"
#include "runtime/model/sequence.h"

namespace tilewright::runtime {

// Thread-safe. It refers to the database, the device and the policy.
class LoadedModel {
 public:
  struct Piece {
    StoredOperator stored;
    std::unique_ptr<DispatchTable> table;
  };

  LoadedModel(const Database& database, plan::Model model, const StoredInterval& interval, Device& device,
              const DispatchPolicy& policy);

  const plan::Model& plan() const { return model_; }
  const StoredInterval& interval() const { return interval_; }

  // Empty where every piece has winners for the device, as the functions below require. Otherwise it says which has
  // none.
  const std::string& objection() const { return objection_; }

  const Piece& piece_of(size_t call) const { return *pieces_of_calls_[call]; }
  // All its calls, preparations too: what runs while its weights are not bound.
  const Sequence& whole() const { return *whole_; }
  // Returns how many kernels there are.
  size_t load_all() const;

  // `llama, line 12`
  std::string place_of(size_t call) const;
  // `llama, line 12, in a piece (a = x, b = h)`
  std::string describe(size_t call) const;
  // A piece's precondition with the model's names for its tensors. It lasts as long as this.
  const char* translate(size_t call, const char* precondition) const;

 private:
  struct Translation {
    size_t call;
    const char* precondition;
    std::string text;
  };

  const std::string& name_of(plan::Value value) const;

  plan::Model model_;
  const StoredInterval& interval_;
  std::string objection_;
  std::map<std::string, Piece> pieces_;
  std::vector<const Piece*> pieces_of_calls_;
  std::unique_ptr<Sequence> whole_;
  mutable std::mutex translating_;
  mutable std::list<Translation> translations_;
};

}  // namespace tilewright::runtime
