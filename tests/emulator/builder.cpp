#include "tests/emulator/builder.h"

#include <algorithm>

namespace tilewright::emulator {
namespace {

int slots_of(Type type) { return type.is_wide() ? 2 : 1; }

template <typename T>
void copy_active(const Warp& warp, int to, int from) {
  if (warp.active == ~Mask{0}) {
    std::memmove(warp.lanes(to), warp.lanes(from), kLanes * sizeof(T));
  } else {
    for_each_lane(warp.active, [&](int lane) { warp.lanes<T>(to)[lane] = warp.lanes<T>(from)[lane]; });
  }
}

}  // namespace

Value Builder::constant(Type type, uint64_t bits) {
  bits &= type.all_bits();
  const auto [entry, is_new] = constants_.try_emplace({type.is_wide(), bits});
  if (is_new) entry->second = variable(type).slot;
  const Value value{entry->second, type, false, bits};
  if (is_new) program_.constants.push_back(value);
  return value;
}

Value Builder::temporary(Type type) {
  const Value value{temporaries_, type};
  temporaries_ += slots_of(type);
  program_.temporary_slots = std::max(program_.temporary_slots, temporaries_);
  return value;
}

Value Builder::variable(Type type) {
  program_.lasting_slots += slots_of(type);
  return {-program_.lasting_slots, type, true};
}

void Builder::scoped(const Body& body) {
  const int before = temporaries_;
  body();
  temporaries_ = before;
}

void Builder::quoting(std::string text, const Body& body) {
  const size_t begin = position();
  body();
  program_.sources.push_back({std::move(text), begin, position()});
}

size_t Builder::reserve() {
  add({});
  return position() - 1;
}

void Builder::when(const Value& condition, const Body& then, const Body& otherwise) {
  if (condition.known) {
    if (const Body& taken = *condition.known != 0 ? then : otherwise) taken();
    return;
  }
  const int masks = temporary(kU32).slot;  // Of all lanes, and of those that go the other way.
  const size_t first = reserve();
  if (then) then();
  program_.steps[first] = [masks, slot = condition.slot, end = static_cast<int>(position())](Warp& warp) {
    const Mask taken = warp.where(slot);
    warp.lanes(masks)[0] = warp.active;
    warp.lanes(masks)[1] = warp.active & ~taken;
    warp.active = taken;
    if (taken == 0) warp.next = end;
  };
  if (otherwise) {
    const size_t second = reserve();
    otherwise();
    program_.steps[second] = [masks, end = position()](Warp& warp) {
      warp.active = warp.lanes(masks)[1];
      if (warp.active == 0) warp.next = end;
    };
  }
  add([masks](Warp& warp) { warp.active = warp.lanes(masks)[0]; });
}

void Builder::loop(const std::string& name, const Value& first, const Value& end,
                   const std::function<void(const Value&)>& body) {
  const int mask = temporary(kU32).slot;
  const Value counter = temporary(kI32);
  add([mask](Warp& warp) { warp.lanes(mask)[0] = warp.active; });
  assign(counter, first);
  const size_t top = position();
  const Value goes_on = map<uint32_t, int32_t, int32_t>(kBool, std::less(), counter, end);
  const size_t test = reserve();
  body(counter);
  add([top, slot = counter.slot](Warp& warp) {
    for (int lane = 0; lane < kLanes; ++lane) ++warp.lanes(slot)[lane];
    warp.next = top;
  });
  program_.steps[test] = [mask, slot = goes_on.slot, after = static_cast<int>(position())](Warp& warp) {
    warp.active = warp.where(slot);
    if (warp.active != 0) return;
    warp.active = warp.lanes(mask)[0];
    warp.next = after;
  };
  program_.sources.push_back({name, top, position(), counter});
}

void Builder::lane_by_lane(const Body& body) {
  const int mask = temporary(kU32).slot;
  add([mask](Warp& warp) {
    warp.lanes(mask)[0] = warp.active;
    warp.active &= -warp.active;
  });
  const size_t top = position();
  body();
  add([mask, top](Warp& warp) {
    const Mask all = warp.lanes(mask)[0];
    const Mask later = all & -(warp.active << 1);
    warp.active = later == 0 ? all : later & -later;
    if (later != 0) warp.next = top;
  });
}

Value Builder::snapshot(const Value& value) {
  if (!value.is_variable) return value;
  const Value copy = temporary(value.type);
  assign(copy, value);
  return copy;
}

void Builder::assign(const Value& to, const Value& from, bool sets_register) {
  add([to = to.slot, from = from.slot, is_wide = to.type.is_wide(), is_variable = to.is_variable,
       sets_register](Warp& warp) {
    if (is_variable) {
      ProductGroups& products = warp.products;
      ProductGroups::Use& use = products.use(to);
      if (use.written_by > products.awaited) fault("an accumulator is written before its wgmma.wait_group");
      if (use.read_by > products.awaited)
        fault("the registers of a wgmma's operand are written before its wgmma.wait_group");
      if (sets_register) use.assigned_at = products.fences;
    }
    is_wide ? copy_active<uint64_t>(warp, to, from) : copy_active<uint32_t>(warp, to, from);
  });
}

void Builder::check_reading(const Values& values) {
  std::vector<int> slots;
  for (const Value& value : values) {
    if (value.is_variable) slots.push_back(value.slot);
  }
  if (slots.empty()) return;
  add([slots](Warp& warp) {
    for (int slot : slots) {
      if (warp.products.use(slot).written_by > warp.products.awaited)
        fault("an accumulator is read before its wgmma.wait_group");
    }
  });
}

}  // namespace tilewright::emulator
