// mma.sync and wgmma.
#include <algorithm>
#include <cmath>
#include <span>

#include "tests/emulator/product.h"
#include "tests/emulator/ptx.h"

namespace tilewright::emulator {
namespace {

struct Shape {
  Type sums;
  Type rows;
  Type columns;
  int width;
};

Shape shape_of(Instruction& ptx, int height) {
  std::vector<Type> types = ptx.types();
  const bool is_tf32 = ptx.has("tf32");
  if (is_tf32) types = {types[0], kF32, kF32};
  const Shape shape{types.at(0), types.at(1), types.at(2), 2 * static_cast<int>(ptx.item_count(0))};
  const std::string name = fmt::format("m{}n{}k{}", height, shape.width, kDepthBytes / shape.rows.bytes());
  if (!ptx.has(name)) fault("the shape of these registers and types would be {}", name);
  if (shape.sums.bits != 32 ||
      shape.rows.bits > (is_tf32                 ? 32
                         : shape.rows.is_float() ? 16
                                                 : 8) ||
      shape.width > kMostColumns)
    fault("the emulator multiplies only TF32, floats of 16 or 8 bits, and bytes, into 32 bits");
  return shape;
}

// Lane 4g + t has the element (g, t) of each eight rows of A, and (t, g) of B. Its sums are (g, 2t) and (g, 2t + 1).
void multiply_doubles(Instruction& ptx) {
  const size_t eights = ptx.item_count(1);
  if (!ptx.has(fmt::format("m{}n8k4", 8 * eights)) || ptx.item_count(0) != 2 * eights || ptx.item_count(2) != 1)
    fault("the emulator multiplies f64 only as m8n8k4 and m16n8k4");
  Values results;
  for (size_t i = 0; i < 2 * eights; ++i) results.push_back(ptx.builder.temporary(kF64));
  ptx.builder.add([=, a = ptx.all_in(1, kF64), b = ptx.in(2, kF64), c = ptx.all_in(3, kF64)](Warp& warp) {
    warp.require_all_lanes();
    for (size_t i = 0; i < results.size(); ++i) {
      const double* rows = warp.lanes<double>(a[i / 2].slot);
      const double* columns = warp.lanes<double>(b.slot);
      for (int lane = 0; lane < kLanes; ++lane) {
        const size_t column = lane % 4 * 2 + i % 2;
        double sum = warp.lanes<double>(c[i].slot)[lane];
        for (int k = 0; k < 4; ++k) sum = std::fma(rows[lane / 4 * 4 + k], columns[column * 4 + k], sum);
        warp.lanes<double>(results[i].slot)[lane] = sum;
      }
    }
  });
  ptx.all_out(0, results);
}

void multiply_in_warp(Instruction& ptx) {
  if (!ptx.has("row") || !ptx.has("col")) fault("mma must be .row.col");
  if (ptx.has("f64")) return multiply_doubles(ptx);
  const Shape shape = shape_of(ptx, kProductRows);
  Values results;
  for (size_t i = 0; i < ptx.item_count(0); ++i) results.push_back(ptx.builder.temporary(shape.sums));
  ptx.builder.add([=, a = ptx.all_in(1, kU32), b = ptx.all_in(2, kU32), c = ptx.all_in(3, shape.sums)](Warp& warp) {
    warp.require_all_lanes();
    Matrix rows(shape.rows, kProductRows, true);
    Matrix columns(shape.columns, shape.width, true);
    rows.read_registers(warp, a);
    columns.read_registers(warp, b);
    multiply(warp, rows, columns, 1, &c, results);
  });
  ptx.all_out(0, results);
}

std::span<Warp> warpgroup_of(const Warp& warp) {
  warp.require_all_lanes();
  const size_t first = warp.number / kWarpsInWarpgroup * kWarpsInWarpgroup;
  if (first + kWarpsInWarpgroup > warp.block->warps.size()) fault("wgmma needs a whole warpgroup");
  return std::span(warp.block->warps).subspan(first, kWarpsInWarpgroup);
}

// Marks the registers as the open group's.
void hold(ProductGroups& products, const Values& registers, int ProductGroups::Use::* role) {
  for (const Value& value : registers) {
    if (!value.is_variable) continue;
    ProductGroups::Use& use = products.use(value.slot);
    if (use.assigned_at == products.fences) fault("wgmma uses a register with no wgmma.fence since it was written");
    use.*role = products.committed + 1;
  }
}

// The operands are the sums, A, B and whether to add; then, for floats, two scales, and for those of 16 bits
// which of those in shared memory are MN-major.
void multiply_in_warpgroup(Instruction& ptx) {
  const Shape shape = shape_of(ptx, kProductRows * kWarpsInWarpgroup);
  const Values sums = ptx.all_in(0, shape.sums);
  if (!std::ranges::all_of(sums, &Value::is_variable))
    fault("the emulator needs a wgmma's sums to be stored in registers at once");
  const bool is_in_registers = ptx.item_count(1) > 1;
  const Values a = ptx.all_in(1, is_in_registers ? kU32 : kU64);
  const bool is_float = shape.rows.is_float();
  const bool may_turn = shape.rows.bits == 16;
  if (ptx.operand_count() != (!is_float ? 4 : !may_turn ? 6 : is_in_registers ? 7 : 8))
    fault("wgmma has the wrong number of operands");
  const float scale = is_float ? ptx.immediate(4) * ptx.immediate(5) : 1;
  const bool a_is_depth_major = !may_turn || is_in_registers || ptx.immediate(6) == 0;
  const bool b_is_depth_major = !may_turn || ptx.immediate(ptx.operand_count() - 1) == 0;
  ptx.builder.add([=, b = ptx.in(2, kU64), adds = ptx.in(3, kBool)](Warp& warp) {
    warpgroup_of(warp);
    ProductGroups& products = warp.products;
    hold(products, sums, &ProductGroups::Use::written_by);
    std::vector<Span>& spans = products.reads.emplace_back(products.committed + 1, std::vector<Span>()).second;
    spans.reserve(2 * (kProductRows + shape.width));
    Matrix rows(shape.rows, kProductRows, a_is_depth_major);
    Matrix columns(shape.columns, shape.width, b_is_depth_major);
    if (is_in_registers) {
      hold(products, a, &ProductGroups::Use::read_by);
      rows.read_registers(warp, a);
    } else {
      rows.read_shared(warp, warp.uniform(a[0]), warp.number % kWarpsInWarpgroup * kProductRows, spans);
    }
    columns.read_shared(warp, warp.uniform(b), 0, spans);
    multiply(warp, rows, columns, scale, warp.uniform(adds) != 0 ? &sums : nullptr, sums);
  });
}

void fence_products(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) {
    warpgroup_of(warp);
    ++warp.products.fences;
  });
}

void commit(Instruction& ptx) {
  ptx.builder.add([](Warp& warp) {
    const std::span<Warp> warps = warpgroup_of(warp);
    const int group = ++warp.products.committed;
    if (std::ranges::all_of(warps, [&](const Warp& other) { return other.products.committed >= group; }))
      warp.block->cluster->wake(&warps[0].products);
  });
}

// A group belongs to the whole warpgroup: it ends once all four warps have committed it and one has waited.
void wait(Instruction& ptx) {
  ptx.builder.add([most = ptx.immediate(0)](Warp& warp) {
    const std::span<Warp> warps = warpgroup_of(warp);
    const int group = warp.products.committed - most;
    if (std::ranges::any_of(warps, [&](const Warp& other) { return other.products.committed < group; })) {
      return warp.sleep_and_retry(&warps[0].products, [group] {
        return fmt::format("the rest of its warpgroup to commit wgmma group {}", group);
      });
    }
    warp.products.awaited = std::max(warp.products.awaited, group);
    for (Warp& other : warps) {
      for (auto& reads = other.products.reads; !reads.empty() && reads.front().first <= group; reads.pop_front()) {
        for (const Span& span : reads.front().second) warp.block->shared.end_read(span);
      }
    }
  });
}

}  // namespace

Instructions product_instructions() {
  return {{"mma.sync", multiply_in_warp},
          {"wgmma.mma_async", multiply_in_warpgroup},
          {"wgmma.fence", fence_products},
          {"wgmma.commit_group", commit},
          {"wgmma.wait_group", wait}};
}

}  // namespace tilewright::emulator
