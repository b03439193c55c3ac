// One call's DLPack arguments, checked against a signature and turned into operands.
#pragma once

#include <span>

#include "runtime/dispatch/footprint.h"
#include "runtime/include/tilewright/tilewright.h"
#include "runtime/plan/validate.h"

namespace tilewright::runtime {

// Throws where the tensor's address or span is impossible. Its rank must already have been checked.
plan::Operand operand_of(const DLTensor& tensor, const plan::Parameter& parameter, std::string_view operator_name);

// Lives on the stack, and allocates only to throw, or to enlarge its `Room`.
class BoundArguments {
 public:
  // For more than kMaxParameters, and for arguments that are bound.
  struct Room {
    std::vector<plan::Operand> operands;
    std::vector<Footprint> footprints;
    std::vector<int> is_settled;  // The two above hold it already, and its argument is left out.

    void make(size_t count) {
      operands.resize(count);
      footprints.resize(count);
      is_settled.resize(count);
    }
  };

  // The arguments' number and element types must already have been checked.
  BoundArguments(const plan::Signature& signature, std::span<const DLTensor> arguments,
                 std::span<const tw_size> stated_sizes, Room* room = nullptr);
  BoundArguments(const BoundArguments&) = delete;

  std::span<const int64_t> sizes() const { return {sizes_, signature_.sizes.size()}; }
  std::span<const plan::Operand> operands() const { return {operands_, signature_.parameters.size()}; }
  int ordinal() const { return ordinal_; }  // Of the tensors' GPU, or kHost.
  bool writes_nothing() const { return writes_nothing_; }

  // Throws where the caller's workspace is too small, misaligned or shared with a tensor.
  void check_workspace(const void* workspace, size_t given_bytes, size_t needed_bytes) const;

 private:
  void bind_left_out(size_t index);
  void bind_device(const plan::Parameter& parameter, DLDevice device);
  void bind_tensor(size_t index, const DLTensor& tensor);
  void check_written(size_t index) const;

  const plan::Signature& signature_;
  const plan::Parameter* placed_by_ = nullptr;  // The tensor that `ordinal_` comes from.
  int ordinal_;
  bool all_managed_ = false;
  bool writes_nothing_ = true;
  int64_t sizes_[plan::kMaxSizes];
  plan::Operand few_operands_[plan::kMaxParameters];
  Footprint few_footprints_[plan::kMaxParameters];
  plan::Operand* operands_ = few_operands_;
  Footprint* footprints_ = few_footprints_;
};

}  // namespace tilewright::runtime
