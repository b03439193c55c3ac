#include "runtime/weights/weights.h"

#include <algorithm>

#include "runtime/dispatch/dlpack.h"
#include "runtime/error.h"

namespace tilewright::runtime {

Weights::Weights(DLDevice device) : place_(device), ordinal_(ordinal_of(device, "a set of weights")) {
  Placements::Scope scope;
  placements_.enter(ordinal_, scope);
}

Device& Weights::device() {
  Placements::Scope scope;
  return *placements_.enter(ordinal_, scope).device;
}

std::shared_ptr<Weight> Weights::describe(const std::string& name, DLDataType dtype, const int64_t* extents, int rank) {
  const auto is_possible = [](int64_t extent) { return extent >= 0 && extent <= plan::kMaxExtent; };
  if (rank < 0 || rank > plan::kMaxRank || (rank > 0 && !extents) ||
      !std::all_of(extents, extents + rank, is_possible)) {
    fail(Status::InvalidArgument, "the weight ", name, " needs a shape of at most ", plan::kMaxRank,
         " extents, each from 0 to ", plan::kMaxExtent);
  }
  auto weight = std::make_shared<Weight>();
  weight->stored.name = name;
  weight->stored.type_name = runtime::describe(dtype);
  weight->stored.shape.assign(extents, extents + rank);
  weight->dtype = dtype;
  weight->serial = ++last_serial_;
  return weight;
}

void Weights::add(const std::string& name, const DLTensor& tensor, bool is_writable) {
  const int ordinal = ordinal_of(tensor.device, name);
  if (tensor.device.device_type == kDLCUDAManaged ? ordinal_ == kHost : ordinal != ordinal_) {
    fail(Status::InvalidArgument, "the weight ", name, " is on ", describe_ordinal(ordinal), ", but the set is for ",
         describe_ordinal(ordinal_), "; put all tensors on one device");
  }
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Weight> weight = describe(name, tensor.dtype, tensor.shape, tensor.ndim);
  if (tensor.strides) weight->strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  weight->data = tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
  weight->is_writable = is_writable;
  by_name_[name] = weight;
}

void Weights::add_zeros(const std::string& name, const tw_shape& shape) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Weight> weight = describe(name, shape.dtype, shape.extents, shape.rank);
  double bytes = shape.dtype.bits * shape.dtype.lanes / 8.0;
  for (const int64_t extent : weight->stored.shape) bytes *= static_cast<double>(extent);
  if (bytes > plan::kMaxElements) fail(Status::OutOfMemory, "the weight ", name, " would have more than 2^48 bytes");

  Placements::Scope scope;
  Device& device = *placements_.enter(ordinal_, scope).device;
  weight->kept = device.allocate(static_cast<size_t>(bytes));
  weight->data = weight->kept.get();
  device.fill(weight->data, 0, static_cast<size_t>(bytes), nullptr);
  device.synchronize();
  by_name_[name] = weight;
}

void Weights::add_file(const std::string& path) {
  std::vector<FileTensor> tensors = list_safetensors(path);
  const std::scoped_lock lock(mutex_);
  add_to_list(origins_, path);
  for (FileTensor& tensor : tensors) {
    const auto weight = std::make_shared<Weight>();
    if (tensor.type) weight->dtype = dl_type_of(*tensor.type);
    weight->serial = ++last_serial_;
    weight->stored = std::move(tensor);
    by_name_[weight->stored.name] = weight;
    for (const std::string& name : weight->stored.other_names) by_name_[name] = weight;
  }
}

SharedMemory Weights::load(Weight& weight) {
  const FileTensor& stored = weight.stored;
  if (!stored.file) return weight.kept;
  if (SharedMemory loaded = weight.loaded.lock()) return loaded;

  Device& to = device();
  SharedMemory memory = to.allocate(stored.bytes);
  if (ordinal_ == kHost) {
    stored.file->read(memory.get(), stored.offset, stored.bytes, stored.name);
  } else {
    constexpr int64_t kChunkBytes = 16 << 20;
    const auto staging = std::make_unique_for_overwrite<std::byte[]>(std::min(stored.bytes, kChunkBytes));
    for (int64_t done = 0; done < stored.bytes; done += kChunkBytes) {
      const int64_t bytes = std::min(stored.bytes - done, kChunkBytes);
      stored.file->read(staging.get(), stored.offset + done, bytes, stored.name);
      to.upload(memory.get() + done, staging.get(), bytes);
    }
  }
  weight.loaded = memory;
  return memory;
}

}  // namespace tilewright::runtime
