// Python objects as DLTensors.
#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <memory_resource>
#include <span>
#include <vector>

#include "runtime/include/tilewright/tilewright.h"
#include "runtime/plan/plan.h"
#include "runtime/python/native/layouts.h"

namespace tilewright::python {

namespace nb = nanobind;

struct ExchangeApi;

// How to allocate for one library's tensors, and which stream they are on. frameworks.py does the work.
class Framework {
 public:
  // Null where the object is no tensor.
  static const Framework* of(nb::handle object);

  DLDevice device_of(nb::handle tensor) const;
  nb::handle dtypes() const { return dtypes_; }
  void* current_stream(DLDevice device) const;
  // `like` is a tensor on that device.
  nb::object allocate(const Layout& layout, nb::handle like, DLDevice device) const;

  // Whether its allocations and its later work are ordered on `current_stream`. If not, a call must wait for its end.
  bool has_streams() const { return has_streams_; }
  bool is_mutable() const { return is_mutable_; }

 private:
  friend class Views;

  explicit Framework(nb::handle type);

  DLTensor exchanged_view(nb::handle tensor) const;

  nb::object type_;
  nb::object allocate_;
  nb::object direct_allocator_;
  nb::object dtypes_;
  mutable std::map<int, nb::object> direct_allocators_;  // By device, and guarded by the GIL.
  nb::object current_stream_;
  nb::object export_;
  nb::object has_memory_;
  nb::object is_negated_;
  const ExchangeApi* exchange_ = nullptr;
  bool has_streams_;
  bool is_mutable_;
};

// The arguments of one call. It keeps alive whatever the DLTensors point into.
class Views {
 public:
  // The first tensor decides the framework, the device and the stream.
  Views(size_t count, nb::handle first_tensor, std::string_view name, std::pmr::memory_resource& scratch);

  const Framework& framework() const { return *framework_; }
  DLDevice device() const { return first_view_.device; }
  void* stream() const { return stream_; }
  std::span<const DLTensor> arguments() const { return arguments_; }

  // A new tensor of the first one's kind, on its device.
  nb::object allocate(const Layout& layout) const { return framework_->allocate(layout, first_tensor_, device()); }

  void set(size_t index, nb::handle value, const plan::Parameter& parameter, bool is_fresh = false);
  DLTensor view(nb::handle tensor, std::string_view name, bool is_written, bool is_fresh);

 private:
  DLTensor read(const Framework& owner, nb::handle tensor, std::string_view name, bool must_be_writable);

  union Number {
    int64_t integer;
    double real;
  };

  const Framework* framework_;
  nb::handle first_tensor_;
  DLTensor first_view_;  // Without an exchange API, only its device.
  void* stream_ = nullptr;
  std::pmr::vector<DLTensor> arguments_;
  std::pmr::vector<Number> numbers_;
  std::pmr::vector<nb::object> capsules_;
};

}  // namespace tilewright::python
