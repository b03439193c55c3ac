// How the results of tensor cores leave their registers.
#pragma once

#include <array>

namespace tilewright {

// Through shared memory they take the rings' place, so a block has but one task. Deferred ones go by TMA while the next
// task's products run.
enum StoreRoute { kThroughShared, kDirect, kByTma, kDeferred };
inline constexpr std::array kStoreRoutes = {"shared", "direct", "tma", "deferred"};

constexpr bool is_by_tma(int route) { return route >= kByTma; }

}  // namespace tilewright
