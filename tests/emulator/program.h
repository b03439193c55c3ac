// A kernel in the form that the emulator runs: a list of steps, each of which a warp takes for all of its lanes.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"

namespace tilewright::emulator {

inline constexpr int kLanes = 32;
using Mask = uint32_t;  // A bit for each lane.

struct Type {
  enum Kind { Int, UInt, Float, BFloat } kind = UInt;
  int bits = 32;

  bool is_float() const { return kind >= Float; }
  bool is_wide() const { return bits == 64; }
  int bytes() const { return (bits + 7) / 8; }
  uint64_t all_bits() const { return ~uint64_t{0} >> (64 - bits); }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kBool{Type::UInt, 1};
inline constexpr Type kU16{Type::UInt, 16};
inline constexpr Type kU32{Type::UInt, 32};
inline constexpr Type kU64{Type::UInt, 64};
inline constexpr Type kI32{Type::Int, 32};
inline constexpr Type kI64{Type::Int, 64};
inline constexpr Type kF32{Type::Float, 32};
inline constexpr Type kF64{Type::Float, 64};

// One scalar of each thread. A slot has 32 bits a lane; wide values take two, and narrow ones are extended with zeros.
struct Value {
  int slot = 0;
  Type type;
  bool is_variable = false;  // It can be assigned again, and its slot serves nothing else.
  std::optional<uint64_t> known;

  Value as(Type other) const { return {slot, other, is_variable, known}; }
};
using Values = std::vector<Value>;

struct Warp;
using Step = std::function<void(Warp&)>;

struct Program {
  // For messages: steps from `begin` up to `end` come from this source. A loop has a `counter`.
  struct Source {
    std::string text;
    size_t begin = 0;
    size_t end = 0;
    std::optional<Value> counter;
  };

  std::vector<Step> steps;
  std::vector<Source> sources;
  // Constants and variables have the slots below zero, and temporaries the others.
  int lasting_slots = 0;
  int temporary_slots = 0;
  Values constants;
  Values arguments;
  Value thread;
  Value block;
  Value shared_base;
};

// Ends the launch, as a fault of the device.
template <typename... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fault(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw runtime::Error(runtime::Status::DeviceFailed, fmt::format(text, std::forward<Arguments>(arguments)...));
}

}  // namespace tilewright::emulator
