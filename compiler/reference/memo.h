// What the interpreter's threads share: costly values, by the indices that they depend on.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace tilewright::reference {

// An index fits in 32 bits, and a short string needs no allocation.
using MemoKey = std::u32string;

template <typename Value>
class Memo {
 public:
  std::optional<Value> find(const MemoKey& key) {
    Shard& shard = shard_of(key);
    const std::lock_guard lock(shard.mutex);
    const auto found = shard.values.find(key);
    return found == shard.values.end() ? std::nullopt : std::optional(found->second);
  }

  // Gives the value that is kept: `value`, unless another thread was first.
  Value insert(const MemoKey& key, Value value) {
    Shard& shard = shard_of(key);
    const std::lock_guard lock(shard.mutex);
    if (shard.values.size() == kMostPerShard) shard.values.clear();
    return shard.values.emplace(key, std::move(value)).first->second;
  }

 private:
  static constexpr size_t kMostPerShard = 1 << 17;

  struct Shard {
    std::mutex mutex;
    std::unordered_map<MemoKey, Value> values;
  };

  Shard& shard_of(const MemoKey& key) { return shards_[std::hash<MemoKey>{}(key) % shards_.size()]; }

  std::array<Shard, 64> shards_;
};

}  // namespace tilewright::reference
