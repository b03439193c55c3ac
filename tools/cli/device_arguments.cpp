#include "tools/cli/device_arguments.h"

#include "compiler/ir/signature.h"
#include "runtime/dispatch/dlpack.h"
#include "tuner/input/tensors.h"

namespace tilewright::cli {

DeviceArguments::DeviceArguments(const ir::Operator& op, const reference::Arguments& host, runtime::Device& device,
                                 int ordinal)
    : place_(ordinal == runtime::kHost ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, ordinal}),
      parts_(host.tensors.size()) {
  for (size_t i = 0; i < op.sizes.size(); ++i) sizes_.push_back({op.sizes[i].c_str(), host.sizes[i]});
  for (size_t i = 0; i < parts_.size(); ++i) {
    const ir::Tensor& declared = op.tensors[i];
    const reference::HostTensor& given = host.tensors[i];
    Part& part = parts_[i];
    DLTensor& tensor = tensors_.emplace_back();
    if (!given.is_present() && declared.role != ir::Role::Output) continue;
    if (declared.role == ir::Role::Scalar) {
      const bool is_real = is_float(declared.type);
      part.real = given.real_at(0);
      part.integer = given.integer_at(0);
      tensor.data = is_real ? static_cast<void*>(&part.real) : &part.integer;
      tensor.device = {kDLCPU, 0};
      tensor.dtype = runtime::dl_type_of(is_real ? ElementType::F64 : ElementType::I64);
      continue;
    }
    part.shape = tuner::stored_shape(declared.type, ir::shape_at(op, i, host.sizes));
    part.bytes = unit_bytes(declared.type);
    for (int64_t extent : part.shape) part.bytes *= extent;
    part.memory = device.allocate(part.bytes);
    for (size_t done = 0; given.is_present() && done < part.bytes; done += given.held_bytes()) {
      device.upload(part.memory.get() + done, given.data(), std::min(given.held_bytes(), part.bytes - done));
    }
    tensor = {part.memory.get(), place_, static_cast<int>(part.shape.size()), runtime::dl_type_of(declared.type),
              part.shape.data()};
  }
}

}  // namespace tilewright::cli
