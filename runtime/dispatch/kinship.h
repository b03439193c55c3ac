// Whether a device can use the winners that were measured on another.
#pragma once

#include "runtime/launch/device.h"
#include "runtime/store/database.h"

namespace tilewright::runtime {

// How a device stands to the one that a tuning was measured on, nearest first.
enum class Kinship { SameModel, SameArchitecture, RunsItsPtx, Unrelated };

Kinship kinship(const StoredTuning& tuning, const DeviceInfo& device);

}  // namespace tilewright::runtime
