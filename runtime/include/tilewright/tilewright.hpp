// Owning handles and exceptions over tilewright.h, which documents each call. Needs C++17.
#pragma once

#include <tilewright/tilewright.h>

#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace tw {

class Error : public std::runtime_error {
 public:
  explicit Error(tw_status status) : std::runtime_error(tw_last_error()), status_(status) {}

  tw_status status() const noexcept { return status_; }

 private:
  tw_status status_;
};

inline void check(tw_status status) {
  if (status != TW_OK) throw Error(status);
}

inline constexpr DLDevice kCpu = {kDLCPU, 0};
constexpr DLDevice gpu(int ordinal = 0) { return {kDLCUDA, ordinal}; }

inline constexpr DLDataType kF16 = {kDLFloat, 16, 1};
inline constexpr DLDataType kBF16 = {kDLBfloat, 16, 1};
inline constexpr DLDataType kF8E4M3 = {TW_DL_F8E4M3, 8, 1};
inline constexpr DLDataType kF8E5M2 = {TW_DL_F8E5M2, 8, 1};
inline constexpr DLDataType kF4E2M1Pair = {TW_DL_F4E2M1, 4, 2};

template <typename T>
constexpr DLDataType dtype_of() {
  static_assert(std::is_arithmetic_v<T>, "name the type of this data, such as tw::kF16");
  constexpr int kIntegerCode = std::is_same_v<T, bool> ? TW_DL_BOOL : std::is_signed_v<T> ? int{kDLInt} : int{kDLUInt};
  return {std::is_floating_point_v<T> ? int{kDLFloat} : kIntegerCode, 8 * sizeof(T), 1};
}

// A view of a dense row-major tensor. It owns only its shape, which the DLTensor that it converts to points at.
class Tensor {
 public:
  Tensor(const void* data, DLDataType dtype, std::initializer_list<int64_t> shape, DLDevice device = kCpu)
      : view_{const_cast<void*>(data), device, 0, dtype, nullptr, nullptr, 0} {
    if (shape.size() > TW_MAX_RANK) throw std::length_error("a tensor's rank is at most 8");
    for (const int64_t extent : shape) shape_[view_.ndim++] = extent;
  }

  template <typename T>
  Tensor(const T* data, std::initializer_list<int64_t> shape, DLDevice device = kCpu)
      : Tensor(data, dtype_of<T>(), shape, device) {}

  operator DLTensor() const {
    DLTensor view = view_;
    view.shape = const_cast<int64_t*>(shape_);
    return view;
  }

 private:
  DLTensor view_;
  int64_t shape_[TW_MAX_RANK] = {};
};

// Points at `value`. A temporary lasts to the end of the call that it is written in.
template <typename T>
DLTensor scalar(const T& value) {
  return {const_cast<T*>(&value), kCpu, 0, dtype_of<T>(), nullptr, nullptr, 0};
}

inline constexpr DLTensor kLeftOut = {nullptr, kCpu, 0, {}, nullptr, nullptr, 0};

// A view of a call's arguments, to be made in the call itself.
struct Arguments {
  Arguments(const DLTensor* first, size_t size) : data(first), count(size) {}
  Arguments(std::initializer_list<DLTensor> list) : Arguments(list.begin(), list.size()) {}
  Arguments(const std::vector<DLTensor>& list) : Arguments(list.data(), list.size()) {}

  const DLTensor* data;
  size_t count;
};

struct OperatorOptions : tw_operator_options {
  OperatorOptions() : tw_operator_options{} { struct_size = sizeof(tw_operator_options); }
};

struct CallOptions : tw_call_options {
  CallOptions() : tw_call_options{} { struct_size = sizeof(tw_call_options); }
};

class Weights {
 public:
  explicit Weights(DLDevice device = kCpu) {
    tw_weights* created = nullptr;
    check(tw_weights_create(device, &created));
    handle_.reset(created);
  }

  explicit Weights(const std::string& path, DLDevice device = kCpu) : Weights(device) { add_file(path); }

  tw_weights* handle() const noexcept { return handle_.get(); }

  void add_file(const std::string& path) const { check(tw_weights_add_file(handle(), path.c_str())); }
  void add(const std::string& name, const DLTensor& tensor) const {
    check(tw_weights_add(handle(), name.c_str(), &tensor));
  }
  void add_zeros(const std::string& name, const tw_shape& shape) const {
    check(tw_weights_add_zeros(handle(), name.c_str(), &shape));
  }

 private:
  std::unique_ptr<tw_weights, void (*)(tw_weights*)> handle_{nullptr, tw_weights_close};
};

class Operator {
 public:
  explicit Operator(tw_operator* handle) : handle_(handle, tw_operator_close) {}

  tw_operator* handle() const noexcept { return handle_.get(); }
  const tw_signature& signature() const noexcept { return *tw_operator_signature(handle()); }

  [[nodiscard]] Operator bind(const Weights& weights) const {
    tw_operator* bound = nullptr;
    check(tw_operator_bind(handle(), weights.handle(), &bound));
    return Operator(bound);
  }

  void launch(Arguments arguments, void* stream = nullptr, const CallOptions& options = {}) const {
    check(tw_launch(handle(), arguments.data, arguments.count, stream, &options));
  }

  void prepare(Arguments arguments, void* stream = nullptr, const CallOptions& options = {}) const {
    check(tw_prepare(handle(), arguments.data, arguments.count, stream, &options));
  }

  void prepare_all(DLDevice device) const { check(tw_prepare_all(handle(), device)); }

  tw_choice select(Arguments arguments, const CallOptions& options = {}) const {
    tw_choice choice = {};
    choice.struct_size = sizeof(choice);
    check(tw_select(handle(), arguments.data, arguments.count, &options, &choice));
    return choice;
  }

  tw_fallbacks fallbacks() const {
    tw_fallbacks counts = {};
    counts.struct_size = sizeof(counts);
    check(tw_operator_fallbacks(handle(), &counts));
    return counts;
  }

  std::vector<tw_shape> infer(Arguments arguments, const CallOptions& options = {}) const {
    std::vector<tw_shape> shapes(signature().parameter_count);
    check(tw_infer(handle(), arguments.data, arguments.count, &options, shapes.data(), nullptr));
    return shapes;
  }

 private:
  std::unique_ptr<tw_operator, void (*)(tw_operator*)> handle_;
};

class Database {
 public:
  explicit Database(const std::string& path) {
    tw_database* opened = nullptr;
    check(tw_database_open(path.c_str(), &opened));
    handle_.reset(opened);
  }

  // The bytes must outlive the database and its operators.
  Database(const void* bytes, size_t size) {
    tw_database* opened = nullptr;
    check(tw_database_open_memory(bytes, size, &opened));
    handle_.reset(opened);
  }

  tw_database* handle() const noexcept { return handle_.get(); }

  std::vector<std::string> operators() const {
    const char* const* names = nullptr;
    size_t count = 0;
    check(tw_database_operators(handle(), &names, &count));
    return {names, names + count};
  }

  Operator open(const std::string& name, const OperatorOptions& options = {}) const {
    tw_operator* opened = nullptr;
    check(tw_operator_open(handle(), name.c_str(), &options, &opened));
    return Operator(opened);
  }

 private:
  std::unique_ptr<tw_database, void (*)(tw_database*)> handle_{nullptr, tw_database_close};
};

}  // namespace tw
