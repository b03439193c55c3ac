// Loads, stores, atomics and the asynchronous copies that threads make themselves.
#include <utility>

#include "tests/emulator/access.h"
#include "tests/emulator/arithmetic.h"
#include "tests/emulator/ptx.h"

namespace tilewright::emulator {
namespace {

struct Place {
  StateSpace space;
  Value address;
};

Place place_of(Instruction& ptx, size_t operand) {
  ptx.number_after("v");
  if (ptx.has("global")) return {StateSpace::Global, ptx.in(operand, kU64)};
  if (ptx.has("shared::cluster")) return {StateSpace::Cluster, ptx.in(operand, kU32)};
  if (ptx.has("shared") || ptx.has("shared::cta")) return {StateSpace::Shared, ptx.in(operand, kU32)};
  fault("the emulator has no generic addresses");
}

void load_values(Instruction& ptx) {
  const auto [space, address] = place_of(ptx, 1);
  ptx.all_out(0,
              load(ptx.builder, space, address, ptx.types().back(), ptx.item_count(0), ptx.builder.constant(kBool, 1)));
}

void store_values(Instruction& ptx) {
  const auto [space, address] = place_of(ptx, 0);
  store(ptx.builder, space, address, ptx.all_in(1, ptx.types().back()));
}

// Lanes take turns, since they may share an address.
void update_atomically(Instruction& ptx) {
  Builder& builder = ptx.builder;
  const size_t first = ptx.name() == "atom" ? 1 : 0;
  const Place place = place_of(ptx, first);
  const Type type = ptx.types().back();
  std::optional<Op> op;
  for (const auto& [name, meaning] :
       {std::pair("add", Op::Add), {"min", Op::Min}, {"max", Op::Max}, {"and", Op::And}, {"or", Op::Or}}) {
    if (ptx.has(name)) op = meaning;
  }
  if (!op || ptx.is_pair()) fault("the emulator does not know this atomic operation");
  const Values terms = ptx.all_in(first + 1, type);
  Values before;
  for (size_t i = 0; i < terms.size(); ++i) before.push_back(builder.temporary(type));
  builder.lane_by_lane([&] {
    Values values = load(builder, place.space, place.address, type, terms.size(), builder.constant(kBool, 1));
    for (size_t i = 0; i < terms.size(); ++i) {
      builder.assign(before[i], values[i]);
      values[i] = binary(builder, *op, values[i], terms[i]);
    }
    store(builder, place.space, place.address, values);
  });
  if (first == 1) ptx.all_out(0, before);
}

void store_asynchronously(Instruction& ptx) {
  ptx.has("mbarrier::complete_tx::bytes");
  const Values values = ptx.all_in(1, ptx.types().back());
  ptx.builder.add([=, address = place_of(ptx, 0).address, counter = ptx.in(2, kU32)](Warp& warp) {
    const uint32_t size = values[0].type.bytes();
    for_each_lane(warp.active, [&](int lane) {
      const auto [block, offset] = warp.locate(warp.get(address, lane), true);
      Mbarrier& barrier = warp.mbarrier(warp.get(counter, lane), true);
      if (barrier.block != &block) fault("the data and the mbarrier lie in different blocks");
      const Span span = barrier.copies.emplace_back(Span{offset, static_cast<uint32_t>(size * values.size())});
      std::byte* to = block.shared.begin_write(span, span.bytes);
      for (const Value& value : values) {
        const uint64_t bits = warp.get(value, lane);
        std::memcpy(std::exchange(to, to + size), &bits, size);
      }
    });
  });
}

// What the source lacks of the size is filled with zeros.
void copy(Instruction& ptx) {
  for (const char* space : {"shared", "shared::cta", "global"}) ptx.has(space);
  const uint32_t size = ptx.immediate(2);
  const bool has_length = ptx.operand_count() > (ptx.has("L2::cache_hint") ? 4 : 3);
  ptx.builder.add(
      [=, to = ptx.in(0, kU32), from = ptx.in(1, kU64), lengths = ptx.in(has_length ? 3 : 2, kU32)](Warp& warp) {
        for_each_lane(warp.active, [&](int lane) {
          const auto [block, offset] = warp.locate(warp.get(to, lane));
          const uint64_t length = warp.get(lengths, lane);
          if (length > size) fault("cp.async reads {} bytes of {}", length, size);
          std::byte* data = block.shared.begin_write({offset, size}, size);
          if (length > 0) std::memcpy(data, warp.global(warp.get(from, lane), length, size, false), length);
          std::fill(data + length, data + size, std::byte{0});
          warp.loads.add(lane, {offset, size});
        });
      });
}

// Without .noinc, the barrier would expect one arrival more.
void arrive_after_copies(Instruction& ptx) {
  for (const char* usual : {"shared", "shared::cta", "b64"}) ptx.has(usual);
  ptx.builder.add([address = ptx.in(0, kU32)](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      auto& arrival =
          warp.mbarrier(warp.get(address, lane)).late_arrivals.emplace_back(Mbarrier::LateArrival{warp.number});
      std::erase_if(warp.loads.pending, [&](const CopyGroups::Copy& copy) {
        if (copy.lane == lane) arrival.copies.push_back(copy.span);
        return copy.lane == lane;
      });
    });
  });
}

void commit_copies(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) { warp.loads.commit(warp.active); });
}

void await_copies(Instruction& ptx) {
  const bool is_all = ptx.has("wait_all");
  if (is_all) commit_copies(ptx);
  ptx.builder.add([most = is_all ? 0 : ptx.immediate(0)](Warp& warp) {
    warp.loads.wait(warp.active, most, [&](Span span) { warp.block->shared.end_write(span, warp.number); });
  });
}

void map_address(Instruction& ptx) {
  const auto in_block = [](uint32_t address, uint32_t rank) {
    return address % (1 << kRankShift) + (rank << kRankShift);
  };
  ptx.out(0, ptx.builder.map<uint32_t, uint32_t, uint32_t>(kU32, in_block, ptx.in(1, kU32), ptx.in(2, kU32)));
}

void create_policy(Instruction& ptx) {
  for (const char* modifier : {"L2::evict_first", "L2::evict_last", "L2::evict_normal", "b64"}) ptx.has(modifier);
  ptx.out(0, ptx.builder.constant(kU64, 0));
}

}  // namespace

Instructions memory_instructions() {
  return {{"ld", load_values},
          {"st", store_values},
          {"red", update_atomically},
          {"atom", update_atomically},
          {"st.async", store_asynchronously},
          {"cp.async.ca", copy},
          {"cp.async.cg", copy},
          {"cp.async.mbarrier.arrive.noinc", arrive_after_copies},
          {"cp.async.commit_group", commit_copies},
          {"cp.async.wait_group", await_copies},
          {"cp.async.wait_all", await_copies},
          {"mapa.shared::cluster.u32", map_address},
          {"createpolicy.fractional", create_policy},
          {"nanosleep.u32", [](Instruction&) {}},
          {"prefetch.global.L2", [](Instruction&) {}}};
}

}  // namespace tilewright::emulator
