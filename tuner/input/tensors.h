// The tensors and scalars that `--in` and `--out` name. Mistakes are UserErrors.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/problem.h"
#include "compiler/reference/host_tensor.h"

namespace tilewright::tuner {

// By parameter number.
using GivenTensors = std::map<int, reference::HostTensor>;

// In addressable units, as files and the runtime have it: 4-bit elements count in pairs.
std::vector<int64_t> stored_shape(ElementType type, std::vector<int64_t> shape);

// Each item is `NAME=FILE.npy` or `NAME=NUMBER`. A 4-bit tensor comes back as the bytes that its file holds.
GivenTensors read_inputs(const ir::Operator& op, const std::vector<std::string>& items);

int input_named(const ir::Operator& op, const std::string& name, std::string_view option);

// The file for each output that `items` names.
std::map<int, std::string> output_paths(const ir::Operator& op, const std::vector<std::string>& items);

// Those of `tensors` that are large enough for `point`, cut to its shapes and in their parameters' types.
GivenTensors tensors_at(const ir::Operator& op, const GivenTensors& tensors, const SizePoint& point);

void write_tensor(const std::string& path, const reference::HostTensor& tensor);

}  // namespace tilewright::tuner
