// Choosing and describing the device to measure on. Nothing here creates a CUDA context.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/launch/device.h"
#include "tuner/common/box.h"
#include "tuner/common/trial.h"

namespace tilewright::tuner {

// A device is a GPU's ordinal, or this.
using runtime::kHost;

// The target called `name`. For an empty name: that of the first GPU `wanted`, or of GPU 0, else `host`, and the choice
// is logged.
Target choose_target(const std::string& name, const std::vector<int>& wanted = {});

// Those of `wanted` (all, if it is empty) that run `target`'s code and are of one model. Throws if there is none.
std::vector<int> devices_for(const Target& target, const std::vector<int>& wanted = {});

// Throws UserError where so many copies of the operator's tensors cannot fit the device.
void check_fits(int device, const ir::Operator& op, const SizePoint& point, int copies);

DeviceModel describe(int device);
std::unique_ptr<runtime::Device> open_device(int device);

}  // namespace tilewright::tuner
