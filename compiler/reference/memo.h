// What the interpreter's threads share: costly values, by the indices that they depend on.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "compiler/reference/estimate.h"

namespace tilewright::reference {

// An index fits in 32 bits, and a short string needs no allocation.
using MemoKey = std::u32string;

// The values of one step at neighbouring values of its last index.
class MemoBlock {
 public:
  static constexpr int kLength = 32;

  const Estimate* find(int place) const {
    return ready_.load(std::memory_order_acquire) >> place & 1 ? &values_[place] : nullptr;
  }

  // Unless another thread was first.
  void set(int place, Estimate value) {
    if (claimed_.fetch_or(1U << place) >> place & 1) return;
    values_[place] = value;
    ready_.fetch_or(1U << place, std::memory_order_release);
  }

 private:
  std::atomic<uint32_t> claimed_ = 0;
  std::atomic<uint32_t> ready_ = 0;
  std::array<Estimate, kLength> values_;
};

template <typename Value>
class Memo {
 public:
  // A new one where there is none.
  std::shared_ptr<Value> at(const MemoKey& key) {
    Shard& shard = shard_of(key);
    const std::lock_guard lock(shard.mutex);
    if (shard.values.size() == kMostPerShard) shard.values.clear();
    std::shared_ptr<Value>& value = shard.values[key];
    if (!value) value = std::make_shared<Value>();
    return value;
  }

 private:
  static constexpr size_t kMostPerShard = 1 << 15;

  struct Shard {
    std::mutex mutex;
    std::unordered_map<MemoKey, std::shared_ptr<Value>> values;
  };

  Shard& shard_of(const MemoKey& key) { return shards_[std::hash<MemoKey>{}(key) % shards_.size()]; }

  std::array<Shard, 64> shards_;
};

}  // namespace tilewright::reference
