#include "runtime/python/native/views.h"

#include <unordered_map>

#include "runtime/dispatch/dlpack.h"
#include "runtime/error.h"

namespace tilewright::python {

using runtime::fail;
using runtime::Status;

// These two are DLPack 1's DLPackExchangeAPI and DLManagedTensorVersioned, which older headers lack.
struct ExchangeApi {
  uint32_t major;
  uint32_t minor;
  const ExchangeApi* older;
  void* unused[3];
  int (*view)(void* object, DLTensor* out);
  int (*current_stream)(int device_type, int32_t device_id, void** out);
};

namespace {

struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopy = 2;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void* deleter;
  uint64_t flags;
  DLTensor tensor;
};

// It reads a tensor in tens of nanoseconds, where __dlpack__ takes microseconds.
const ExchangeApi* exchange_api_of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), kName)) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (api && api->major != 1) api = api->older;
  return api && api->view ? api : nullptr;
}

bool is_on_gpu(DLDevice device) { return runtime::ordinal_of(device, "a tensor") != runtime::kHost; }

// The imaginary parts of complex numbers lie at least two elements apart.
bool may_be_imaginary_parts(const DLTensor& view) {
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] > 1 && (!view.strides || view.strides[axis] == 1)) return false;
  }
  return true;
}

// A tensor without storage shows null plus its offset. Real memory is seldom this low.
bool may_lack_memory(const DLTensor& view) { return reinterpret_cast<uintptr_t>(view.data) < uintptr_t{1} << 40; }

std::string type_name_of(nb::handle value) { return nb::inst_name(value).c_str(); }

// A library's own message names no argument, and PyTorch's goes on with a C++ stack trace.
auto naming_refusal(std::string_view name, const auto& ask) {
  try {
    return ask();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError) && !error.matches(PyExc_RuntimeError) && !error.matches(PyExc_ValueError))
      throw;
    const std::string message = nb::str(error.value()).c_str();
    fail(Status::InvalidArgument, name, " cannot be shared by DLPack: ", message.substr(0, message.find('\n')));
  }
}

}  // namespace

Framework::Framework(nb::handle type) : type_(nb::borrow(type)), exchange_(exchange_api_of(type)) {
  const nb::object adapter = nb::module_::import_("tilewright.frameworks").attr("framework_of")(type);
  allocate_ = adapter.attr("allocate");
  direct_allocator_ = adapter.attr("direct_allocator");
  dtypes_ = adapter.attr("dtypes");
  current_stream_ = adapter.attr("current_stream");
  export_ = adapter.attr("export");
  has_memory_ = adapter.attr("has_memory");
  is_negated_ = nb::getattr(type, "is_neg", nb::none());
  has_streams_ = nb::cast<bool>(adapter.attr("has_streams"));
  is_mutable_ = nb::cast<bool>(adapter.attr("is_mutable"));
  if (!has_streams_) exchange_ = nullptr;
}

const Framework* Framework::of(nb::handle object) {
  // Guarded by the GIL. Never destroyed, because Python has gone by then.
  static auto& known = *new std::unordered_map<PyObject*, Framework>;
  const nb::handle type = object.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return &found->second;
  if (!nb::hasattr(type, "__dlpack__")) return nullptr;
  return &known.emplace(type.ptr(), Framework(type)).first->second;
}

DLTensor Framework::exchanged_view(nb::handle tensor) const {
  DLTensor view;
  if (exchange_->view(tensor.ptr(), &view) != 0) throw nb::python_error();
  return view;
}

DLDevice Framework::device_of(nb::handle tensor) const {
  if (exchange_) return exchanged_view(tensor).device;
  const nb::object pair = tensor.attr("__dlpack_device__")();
  // The type is often a member of an IntEnum.
  const auto number = [&pair](int index) { return nb::cast<int>(pair[index].attr("__int__")()); };
  return {static_cast<DLDeviceType>(number(0)), number(1)};
}

void* Framework::current_stream(DLDevice device) const {
  if (!exchange_) return reinterpret_cast<void*>(nb::cast<uintptr_t>(current_stream_(device.device_id)));
  void* stream = nullptr;
  if (exchange_->current_stream(kDLCUDA, device.device_id, &stream) != 0) throw nb::python_error();
  return stream;
}

nb::object Framework::allocate(const Layout& layout, nb::handle like, DLDevice device) const {
  const int ordinal = runtime::ordinal_of(device, "a tensor");
  auto direct = direct_allocators_.find(ordinal);
  if (direct == direct_allocators_.end())
    direct = direct_allocators_.emplace(ordinal, direct_allocator_(ordinal)).first;

  if (direct->second.is_none()) return allocate_(layout.arguments[0], static_cast<int>(layout.type), like);
  nb::object tensor = nb::steal(PyObject_CallObject(direct->second.ptr(), layout.arguments.ptr()));
  if (!tensor) throw nb::python_error();
  return tensor;
}

Views::Views(size_t count, nb::handle first_tensor, std::string_view name, std::pmr::memory_resource& scratch)
    : framework_(Framework::of(first_tensor)),
      first_tensor_(first_tensor),
      arguments_(count, &scratch),
      numbers_(count, &scratch),
      capsules_(&scratch) {
  first_view_ = naming_refusal(name, [&] {
    return framework_->exchange_ ? framework_->exchanged_view(first_tensor)
                                 : DLTensor{.device = framework_->device_of(first_tensor)};
  });
  if (is_on_gpu(device())) stream_ = framework_->current_stream(device());
}

DLTensor Views::view(nb::handle tensor, std::string_view name, bool is_written, bool is_fresh) {
  const Framework* owner = tensor.type().is(framework_->type_) ? framework_ : Framework::of(tensor);
  if (!owner) fail(Status::InvalidArgument, name, " must be a DLPack tensor, not ", type_name_of(tensor));
  if (is_written && !is_fresh && !owner->is_mutable_) {
    fail(Status::InvalidArgument, name, " is written, but a ", type_name_of(tensor), " is immutable");
  }
  const DLTensor view = naming_refusal(name, [&] { return read(*owner, tensor, name, is_written && !is_fresh); });
  if (!is_fresh && may_lack_memory(view) &&
      !nb::cast<bool>(naming_refusal(name, [&] { return owner->has_memory_(tensor); }))) {
    fail(Status::InvalidArgument, name, " is a ", type_name_of(tensor),
         " with no memory of its own; pass a plain tensor");
  }
  // PyTorch can keep a sign beside a view's memory, as in `z.conj().imag`, and DLPack loses it.
  if (!is_fresh && !owner->is_negated_.is_none() && may_be_imaginary_parts(view) &&
      owner->is_negated_(tensor).is(nb::bool_(true))) {
    fail(Status::InvalidArgument, name, " is a lazily negated view; pass its resolve_neg()");
  }
  return view;
}

DLTensor Views::read(const Framework& owner, nb::handle tensor, std::string_view name, bool must_be_writable) {
  if (owner.exchange_ && owner.exchange_ == framework_->exchange_)
    return tensor.is(first_tensor_) ? first_view_ : owner.exchanged_view(tensor);

  // The producer orders its pending work before this stream. DLPack calls the default stream 1.
  nb::object stream = nb::none();
  if (is_on_gpu(device()) && is_on_gpu(owner.device_of(tensor))) {
    stream = nb::int_(stream_ ? reinterpret_cast<uintptr_t>(stream_) : 1);
  }
  PyObject* capsule = capsules_.emplace_back(owner.export_(tensor, stream)).ptr();
  if (PyCapsule_IsValid(capsule, "dltensor")) return *static_cast<DLTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));

  const auto* versioned = static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (!versioned) throw nb::python_error();
  if (versioned->major != 1)
    fail(Status::InvalidArgument, name, " uses DLPack ", versioned->major, "; we know 0 and 1");
  if (must_be_writable && (versioned->flags & (VersionedTensor::kReadOnly | VersionedTensor::kIsCopy))) {
    fail(Status::InvalidArgument, name, " is written, but is read-only; pass a copy");
  }
  return versioned->tensor;
}

void Views::set(size_t index, nb::handle value, const plan::Parameter& parameter, bool is_fresh) {
  if (parameter.role != plan::Role::Scalar) {
    const bool is_written = parameter.role == plan::Role::Output || parameter.role == plan::Role::InOut;
    arguments_[index] = view(value, parameter.name, is_written, is_fresh);
    return;
  }

  Number& number = numbers_[index];
  const bool is_index = PyIndex_Check(value.ptr());
  if (is_index) number.integer = PyLong_AsLongLong(value.ptr());
  const bool is_integer = is_index && (number.integer != -1 || !PyErr_Occurred());
  if (!is_integer) {
    PyErr_Clear();
    number.real = PyFloat_AsDouble(value.ptr());
  }
  if (!is_integer && PyErr_Occurred()) {
    PyErr_Clear();
    fail(Status::InvalidArgument, parameter.name, " must be a number, not ", type_name_of(value));
  }
  // NumPy's bool is no index, but is as good as one.
  const bool is_truth = !is_integer && parameter.type == ElementType::Bool && (number.real == 0 || number.real == 1);
  if (is_truth) number.integer = static_cast<int64_t>(number.real);
  const ElementType type = is_integer || is_truth ? ElementType::I64 : ElementType::F64;
  arguments_[index] = {&number, {kDLCPU, 0}, 0, runtime::dl_type_of(type)};
}

}  // namespace tilewright::python
