// Writes a Program: its slots, its control flow and its steps.
#pragma once

#include <cstring>

#include "tests/emulator/machine.h"

namespace tilewright::emulator {

class Builder {
 public:
  using Body = std::function<void()>;

  Program& program() { return program_; }
  size_t position() const { return program_.steps.size(); }
  void add(Step step) { program_.steps.push_back(std::move(step)); }

  Value constant(Type type, uint64_t bits);
  // What a register holds before it is set: NaN in every float type.
  Value undefined(Type type) { return constant(type, type.all_bits()); }
  Value temporary(Type type);
  // Variables made one after another have falling slots.
  Value variable(Type type);

  // Frees the temporaries that `body` makes.
  void scoped(const Body& body);
  // Faults in the steps of `body` quote `text`.
  void quoting(std::string text, const Body& body);
  // Either body may be empty.
  void when(const Value& condition, const Body& then, const Body& otherwise = {});
  void loop(const std::string& name, const Value& first, const Value& end,
            const std::function<void(const Value&)>& body);
  void lane_by_lane(const Body& body);

  // The present value, whatever is assigned later.
  Value snapshot(const Value& value);
  // In the active lanes. wgmma must not be using a variable that is assigned or read, and needs a fence after an
  // assignment that `sets_register`.
  void assign(const Value& to, const Value& from, bool sets_register = true);
  void check_reading(const Values& values);

  // Applies a function of scalars in every lane, active or not, or at once if its arguments are known.
  template <typename Result, typename... Arguments, typename Function, typename... Inputs>
  Value map(Type type, Function function, const Inputs&... inputs) {
    if ((inputs.known && ...)) {
      const Result result = function(from_bits<Arguments>(*inputs.known)...);
      uint64_t bits = 0;
      std::memcpy(&bits, &result, sizeof result);
      return constant(type, bits);
    }
    const Value result = temporary(type);
    add([function, to = result.slot, ... from = inputs.slot](Warp& warp) {
      Result lanes[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = function(warp.lanes<Arguments>(from)[lane]...);
      std::memcpy(warp.lanes(to), lanes, sizeof lanes);
    });
    return result;
  }

 private:
  template <typename T>
  static T from_bits(uint64_t bits) {
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }

  // A place for a step that is written later, once it is known where it jumps to.
  size_t reserve();

  Program program_;
  int temporaries_ = 0;
  std::map<std::pair<bool, uint64_t>, int> constants_;  // Slots, by width and bits.
};

}  // namespace tilewright::emulator
