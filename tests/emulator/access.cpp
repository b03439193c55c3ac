#include "tests/emulator/access.h"

namespace tilewright::emulator {
namespace {

const std::byte* read_bytes(const Warp& warp, StateSpace space, uint64_t address, uint32_t bytes) {
  if (space == StateSpace::Global) return warp.global(address, bytes, bytes, false);
  const auto [block, offset] = warp.locate(address, space == StateSpace::Cluster);
  return block.shared.read({offset, bytes}, bytes);
}

// Calls `work` with a zero of the unsigned type that has this size.
template <typename Work>
void with_size(int bytes, Work work) {
  bytes == 1 ? work(uint8_t{}) : bytes == 2 ? work(uint16_t{}) : bytes == 4 ? work(uint32_t{}) : work(uint64_t{});
}

const Value& element(Warp& warp, const Values& array, const Value& index, int lane) {
  const uint64_t at = warp.get(index, lane);
  if (at >= array.size()) fault("element {} of {} registers is out of bounds", static_cast<int32_t>(at), array.size());
  if (warp.products.use(array[at].slot).written_by > warp.products.awaited)
    fault("an accumulator is used before its wgmma.wait_group");
  return array[at];
}

}  // namespace

std::byte* written_bytes(const Warp& warp, StateSpace space, uint64_t address, uint32_t bytes) {
  if (space == StateSpace::Global) return warp.global(address, bytes, bytes, true);
  const auto [block, offset] = warp.locate(address, space == StateSpace::Cluster);
  return block.shared.write({offset, bytes}, bytes, warp.number);
}

Values load(Builder& builder, StateSpace space, const Value& address, Type type, int count, const Value& predicate) {
  Values values;
  for (int i = 0; i < count; ++i) values.push_back(builder.temporary(type));
  with_size(type.bytes(), [&]<typename T>(T) {
    builder.add([=](Warp& warp) {
      const Mask wanted = warp.where(predicate.slot);
      for_each_lane(warp.active & ~wanted, [&](int lane) {
        for (const Value& value : values) warp.set(value, lane, 0);
      });
      for_each_lane(wanted, [&](int lane) {
        const auto* from =
            reinterpret_cast<const T*>(read_bytes(warp, space, warp.get(address, lane), count * sizeof(T)));
        for (const Value& value : values) warp.set(value, lane, *from++);
      });
    });
  });
  return values;
}

void store(Builder& builder, StateSpace space, const Value& address, const Values& values) {
  with_size(values[0].type.bytes(), [&]<typename T>(T) {
    builder.add([=](Warp& warp) {
      for_each_lane(warp.active, [&](int lane) {
        auto* to = reinterpret_cast<T*>(written_bytes(warp, space, warp.get(address, lane), values.size() * sizeof(T)));
        for (const Value& value : values) *to++ = warp.get(value, lane);
      });
    });
  });
}

Value load_element(Builder& builder, const Values& array, const Value& index) {
  const Value result = builder.temporary(array[0].type);
  builder.add([=](Warp& warp) {
    for_each_lane(warp.active,
                  [&](int lane) { warp.set(result, lane, warp.get(element(warp, array, index, lane), lane)); });
  });
  return result;
}

void store_element(Builder& builder, const Values& array, const Value& index, const Value& value) {
  builder.add([=](Warp& warp) {
    for_each_lane(warp.active,
                  [&](int lane) { warp.set(element(warp, array, index, lane), lane, warp.get(value, lane)); });
  });
}

}  // namespace tilewright::emulator
