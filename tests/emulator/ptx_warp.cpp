// Instructions that the lanes of a warp take together.
#include "tests/emulator/ptx.h"

namespace tilewright::emulator {
namespace {

void check_members(const Warp& warp, const Value& members) {
  const Mask named = warp.uniform(members) & warp.existing;
  if (named != warp.active)
    fault("lanes {:#010x} must take this instruction, and lanes {:#010x} do", named, warp.active);
}

void synchronize(Instruction& ptx) {
  ptx.builder.add([members = ptx.in(0, kU32)](Warp& warp) { check_members(warp, members); });
}

void shuffle(Instruction& ptx) {
  ptx.has("b32");
  const bool is_up = ptx.has("up");
  const bool is_down = ptx.has("down");
  const bool is_butterfly = ptx.has("bfly");
  ptx.has("idx");
  const Value result = ptx.builder.temporary(kU32);
  ptx.builder.add([=, value = ptx.in(1, kU32), amount = ptx.in(2, kU32), limits = ptx.in(3, kU32),
                   members = ptx.in(4, kU32)](Warp& warp) {
    check_members(warp, members);
    for_each_lane(warp.active, [&](int lane) {
      const int step = warp.get(amount, lane) % kLanes;
      const int segment = (warp.get(limits, lane) >> 8) % kLanes;
      const int bound = (lane & segment) | (warp.get(limits, lane) % kLanes & ~segment);
      int source = is_up          ? lane - step
                   : is_down      ? lane + step
                   : is_butterfly ? lane ^ step
                                  : (lane & segment) | (step & ~segment);
      if (is_up ? source < bound : source > bound) source = lane;
      warp.set(result, lane, (warp.active >> source & 1) != 0 ? warp.get(value, source) : kU32.all_bits());
    });
  });
  ptx.all_out(0, {result});
}

void vote(Instruction& ptx) {
  const bool is_all = ptx.has("all");
  const bool is_any = ptx.has("any");
  ptx.has("ballot");
  const Value result = ptx.builder.temporary(ptx.types().back());
  ptx.builder.add([=, condition = ptx.in(1, kBool), members = ptx.in(2, kU32)](Warp& warp) {
    check_members(warp, members);
    const Mask votes = warp.where(condition.slot);
    std::fill_n(warp.lanes(result.slot), kLanes, is_all ? votes == warp.active : is_any ? votes != 0 : votes);
  });
  ptx.out(0, result);
}

void elect(Instruction& ptx) {
  const Value leader = ptx.builder.temporary(kU32);
  const Value is_leader = ptx.builder.temporary(kBool);
  ptx.builder.add([=, members = ptx.in(1, kU32)](Warp& warp) {
    check_members(warp, members);
    for (int lane = 0; lane < kLanes; ++lane) {
      warp.set(leader, lane, std::countr_zero(warp.active));
      warp.set(is_leader, lane, lane == std::countr_zero(warp.active));
    }
  });
  ptx.all_out(0, {leader, is_leader});
}

// Lane 8i + r gives the address of row r of matrix i, and lanes 4r to 4r + 3 hold that row in register i.
void move_matrices(Instruction& ptx) {
  constexpr int kSide = 8;
  const bool loads = ptx.name() == "ldmatrix";
  const bool transposes = ptx.has("trans");
  for (const char* only : {"m8n8", "b16", "shared", "shared::cta"}) ptx.has(only);
  Values registers = loads ? Values() : ptx.all_in(1, kU32);
  const size_t count = ptx.number_after("x").value();
  while (loads && registers.size() < count) registers.push_back(ptx.builder.temporary(kU32));
  if (registers.size() != count) fault("stmatrix.x{} is given {} registers", count, registers.size());
  ptx.builder.add([=, address = ptx.in(loads ? 1 : 0, kU32)](Warp& warp) {
    warp.require_all_lanes();
    for (size_t lane = 0; lane < count * kSide; ++lane) {
      const auto [block, offset] = warp.locate(warp.get(address, lane));
      uint16_t* held = warp.lanes<uint16_t>(registers[lane / kSide].slot) + lane % kSide * (transposes ? 1 : kSide);
      const int stride = transposes ? kSide : 1;
      if (loads) {
        const auto* row = reinterpret_cast<const uint16_t*>(block.shared.read({offset, kChunkBytes}, kChunkBytes));
        for (int i = 0; i < kSide; ++i) held[i * stride] = row[i];
      } else {
        auto* row = reinterpret_cast<uint16_t*>(block.shared.write({offset, kChunkBytes}, kChunkBytes, warp.number));
        for (int i = 0; i < kSide; ++i) row[i] = held[i * stride];
      }
    }
  });
  if (loads) ptx.all_out(0, registers);
}

// A block starts with what the assembler gave each warp, and a warp can take only what others have given back.
void set_register_limit(Instruction& ptx) {
  ptx.has("u32");
  const bool grows = ptx.has("inc");
  ptx.has("dec");
  ptx.builder.add([grows, limit = ptx.immediate(0)](Warp& warp) {
    warp.require_all_lanes();
    Block& block = *warp.block;
    if ((warp.number | (kWarpsInWarpgroup - 1)) >= std::ssize(block.warps)) fault("setmaxnreg needs a whole warpgroup");
    const int more = limit - warp.register_limit;
    if (grows ? more < 0 : more > 0)
      fault("setmaxnreg goes the wrong way, from {} registers to {}", warp.register_limit, limit);
    if (more > block.spare_registers) {
      return warp.sleep_and_retry(&block.spare_registers, [&block, more] {
        return fmt::format("{} more registers, and the block has {} to spare", more, block.spare_registers);
      });
    }
    block.spare_registers -= more;
    warp.register_limit = limit;
    if (!grows) block.cluster->wake(&block.spare_registers);
  });
}

}  // namespace

Instructions warp_instructions() {
  return {{"bar.warp.sync", synchronize},
          {"shfl.sync", shuffle},
          {"vote.sync", vote},
          {"elect.sync", elect},
          {"ldmatrix", move_matrices},
          {"stmatrix", move_matrices},
          {"setmaxnreg", set_register_limit}};
}

}  // namespace tilewright::emulator
