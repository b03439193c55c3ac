// Copies by TMA, of tiled boxes and in im2col mode.
#include "tests/emulator/ptx.h"
#include "tests/emulator/tensor_map.h"

namespace tilewright::emulator {
namespace {

constexpr uint32_t kBoxAlignment = 128;

// An operand such as [map, {x, y}].
class Box {
 public:
  Box(Instruction& ptx, size_t operand) : map_(ptx.in(operand, kU64)), corner_(ptx.all_in(operand, kI32, 1)) {
    ptx.has(fmt::format("{}d", corner_.size()));
    if (ptx.has("im2col")) offsets_ = ptx.all_in(operand + 2, kU16);
  }

  const TensorMap& map(const Warp& warp, int lane) const {
    return *reinterpret_cast<const TensorMap*>(warp.get(map_, lane));
  }

  std::vector<int64_t> corner(const Warp& warp, int lane) const {
    std::vector<int64_t> coordinates;
    for (const Value& value : corner_) coordinates.push_back(static_cast<int32_t>(warp.get(value, lane)));
    for (const Value& value : offsets_) coordinates.push_back(static_cast<uint16_t>(warp.get(value, lane)));
    return coordinates;
  }

 private:
  Value map_;
  Values corner_;
  Values offsets_;
};

// A multicast goes to the same places, of the box and of the mbarrier, in each block of its mask.
void load_box(Instruction& ptx) {
  const bool is_remote = ptx.has("shared::cluster");
  const bool is_multicast = ptx.has("multicast::cluster");
  const Value ranks = is_multicast ? ptx.in(ptx.has("im2col") ? 4 : 3, kU16) : Value();
  ptx.builder.add([=, to = ptx.in(0, kU32), box = Box(ptx, 1), counter = ptx.in(2, kU32)](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      const TensorMap& map = box.map(warp, lane);
      const uint32_t address = warp.get(to, lane);
      const uint32_t barrier_address = warp.get(counter, lane);
      if ((address ^ barrier_address) >> kRankShift != 0) fault("the box and the mbarrier lie in different blocks");
      for_each_lane(is_multicast ? warp.get(ranks, lane) : 1U << (address >> kRankShift) % kLanes, [&](uint32_t rank) {
        const uint32_t shift = (rank - (address >> kRankShift)) << kRankShift;
        const auto [block, offset] = warp.locate(address + shift, is_remote);
        const Span span{offset, map.box_bytes()};
        map.load(warp, box.corner(warp, lane), block.shared.begin_write(span, kBoxAlignment), offset);
        warp.mbarrier(barrier_address + shift, is_remote).copies.push_back(span);
      });
    });
  });
}

void store_box(Instruction& ptx) {
  ptx.builder.add([box = Box(ptx, 0), from = ptx.in(1, kU32)](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      const TensorMap& map = box.map(warp, lane);
      const auto [block, offset] = warp.locate(warp.get(from, lane));
      const Span span{offset, map.box_bytes()};
      map.store(warp, box.corner(warp, lane), block.shared.begin_read(span, kBoxAlignment, warp.number), offset);
      warp.stores.add(lane, span);
    });
  });
}

void copy_box(Instruction& ptx) {
  for (const char* usual : {"global", "shared::cta", "mbarrier::complete_tx::bytes"}) ptx.has(usual);
  ptx.has("bulk_group") ? store_box(ptx) : load_box(ptx);
}

void prefetch_box(Instruction& ptx) {
  for (const char* usual : {"L2", "global"}) ptx.has(usual);
  ptx.has(fmt::format("{}d", ptx.item_count(0) - 1));
}

void commit_stores(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) { warp.stores.commit(warp.active); });
}

void await_stores(Instruction& ptx) {
  ptx.has("read");
  ptx.builder.add([most = ptx.immediate(0)](Warp& warp) {
    warp.stores.wait(warp.active, most, [&](Span span) { warp.block->shared.end_read(span); });
  });
}

}  // namespace

Instructions tma_instructions() {
  return {{"cp.async.bulk.tensor", copy_box},
          {"cp.async.bulk.prefetch.tensor", prefetch_box},
          {"cp.async.bulk.commit_group", commit_stores},
          {"cp.async.bulk.wait_group", await_stores},
          {"prefetch.tensormap", [](Instruction&) {}}};
}

}  // namespace tilewright::emulator
