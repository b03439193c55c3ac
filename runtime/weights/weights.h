// Named tensors on one device, for operators to bind: what a `tw_weights` holds. tilewright.h documents the calls.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/dispatch/placement.h"
#include "runtime/include/tilewright/tilewright.h"
#include "runtime/weights/safetensors.h"

namespace tilewright::runtime {

// Device memory that lasts as long as a binding uses it. It must not outlive its Weights.
using SharedMemory = std::shared_ptr<std::byte>;

// The results of preparations, by a digest of how each was computed and from what.
using PreparedMemory = std::map<int64_t, std::weak_ptr<std::byte>>;

struct Weight {
  FileTensor stored;  // Its name and shape, and its file if it has one.
  DLDataType dtype = {};
  std::vector<int64_t> strides;  // Empty where it is dense.
  void* data = nullptr;          // Where it has no file.
  bool is_writable = true;
  int64_t serial = 0;  // No other weight of the set ever has it.

  std::weak_ptr<std::byte> loaded;
  SharedMemory kept;  // For one that is written: it outlasts the bindings.
  bool is_bound_as_const = false;
  bool is_bound_as_inout = false;
};

// Thread-safe. A name that is added again stands for the later tensor.
class Weights {
 public:
  explicit Weights(DLDevice device);

  // The tensor's memory stays the caller's.
  void add(const std::string& name, const DLTensor& tensor, bool is_writable = true);
  void add_zeros(const std::string& name, const tw_shape& shape);
  // Only the headers are read. A tensor is copied to the device when an operator binds it.
  void add_file(const std::string& path);

 private:
  friend class Binding;

  std::shared_ptr<Weight> describe(const std::string& name, DLDataType dtype, const int64_t* extents, int rank);
  // These two need the lock, and the right context.
  Device& device();
  SharedMemory load(Weight& weight);

  DLDevice place_;
  int ordinal_;
  Placements placements_;  // Declared first, so that its contexts outlive the memory.
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Weight>> by_name_;
  PreparedMemory prepared_;
  std::string origins_;  // The files, for messages.
  int64_t last_serial_ = 0;
};

}  // namespace tilewright::runtime
