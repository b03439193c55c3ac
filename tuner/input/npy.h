// NumPy's `.npy` files, versions 1 to 3, in either order and either byte order. Mistakes are UserErrors.
#pragma once

#include <istream>
#include <string>

#include "compiler/reference/host_tensor.h"

namespace tilewright::tuner {

// The type of the file that holds a tensor of `type`: f32 for bf16, bytes for 4-bit types.
ElementType npy_type(ElementType type);

// NumPy's name for a type that it has: `float16`.
std::string numpy_name(ElementType type);

// The array in row-major order. `name` is for messages.
reference::HostTensor read_npy(std::istream& file, const std::string& name);
reference::HostTensor read_npy(const std::string& path);

// `path` keeps its old contents unless all goes well.
void write_npy(const std::string& path, const reference::HostTensor& tensor);

}  // namespace tilewright::tuner
