#include "compiler/reference/random_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/reference/parallel.h"
#include "compiler/reference/random_bits.h"
#include "compiler/reference/rounding.h"
#include "compiler/reference/sampling.h"

namespace tilewright::reference {
namespace {

using Spread = InputRange::Spread;

// A large tensor is copied together from a palette of so many values, which is far faster than rounding each.
constexpr int64_t kPaletteUnits = 1 << 16;
constexpr int64_t kGrain = 1 << 18;

void draw_elements(HostTensor& tensor, const InputRange& range, uint64_t seed, int64_t begin, int64_t end) {
  const double width = range.high - range.low;
  const int64_t count = tensor.element_count();
  const int64_t stride = range.spread == Spread::Stratified ? scattering_stride(count) : 0;
  const auto share = [&](double part) { return part / static_cast<double>(count); };
  for (int64_t i = begin; i < end; ++i) {
    const uint64_t bits = random_bits(seed, i);
    if (range.spread == Spread::Bits) {
      const int unused = 64 - bits_of(tensor.type());
      tensor.set_integer(i,
                         range.low < 0 ? static_cast<int64_t>(bits) >> unused : static_cast<int64_t>(bits >> unused));
      continue;
    }
    double fraction = static_cast<double>(bits >> 11) * 0x1p-53;
    if (range.spread == Spread::Centred) fraction = (fraction + static_cast<uint32_t>(bits) * 0x1p-32) / 2;
    if (range.spread == Spread::Ascending) {
      const bool is_end = i == 0 || i + 1 == count;
      fraction = (static_cast<double>(i) + (is_end ? 0 : fraction - 0.5)) / std::max<double>(count - 1, 1);
    }
    double value = range.low + fraction * width;
    if (range.spread == Spread::Stratified) {
      const auto stratum = static_cast<double>((static_cast<__int128>(i) * stride + seed) % count);
      const double start = std::floor(share(stratum * width));
      value = range.low + start + std::floor(fraction * (std::floor(share((stratum + 1) * width)) - start));
    }
    if (!is_float(tensor.type())) {
      tensor.set_real(i, std::floor(value));
    } else {
      tensor.set_real(i, round_to(tensor.type(), value) < range.high ? value : range.low);
    }
  }
}

template <typename Unit>
void copy_from_palette(HostTensor& tensor, const HostTensor& palette, uint64_t seed) {
  parallel_for(static_cast<int64_t>(tensor.held_bytes() / sizeof(Unit)), kGrain, [&](int64_t begin, int64_t end) {
    std::byte* to = tensor.data();
    const std::byte* from = palette.data();
    for (int64_t i = begin; i < end; i += 4) {
      uint64_t bits = random_bits(seed, i);
      for (int64_t j = i; j < std::min(i + 4, end); ++j, bits >>= 16) {
        std::memcpy(to + j * sizeof(Unit), from + (bits & 0xFFFF) * sizeof(Unit), sizeof(Unit));
      }
    }
  });
}

bool needs_every_value(const InputRange& range) {
  return range.spread >= Spread::Ascending || (range.spread != Spread::Bits && range.high - range.low > 1024);
}

void fill(HostTensor& tensor, const InputRange& range, uint64_t seed) {
  const ElementType type = tensor.type();
  const int64_t count = tensor.element_count();
  if (count <= 2 * kPaletteUnits) return draw_elements(tensor, range, seed, 0, count);
  if (needs_every_value(range) && !is_packed(type)) {
    return parallel_for(count, kGrain,
                        [&](int64_t begin, int64_t end) { draw_elements(tensor, range, seed, begin, end); });
  }
  HostTensor palette(type, {is_packed(type) ? 2 * kPaletteUnits : kPaletteUnits});
  draw_elements(palette, range, ~seed, 0, palette.element_count());
  switch (unit_bytes(type)) {
    case 1: return copy_from_palette<uint8_t>(tensor, palette, seed);
    case 2: return copy_from_palette<uint16_t>(tensor, palette, seed);
    case 4: return copy_from_palette<uint32_t>(tensor, palette, seed);
    default: return copy_from_palette<uint64_t>(tensor, palette, seed);
  }
}

}  // namespace

Arguments random_arguments(const ir::Operator& op, std::vector<int64_t> sizes, uint64_t seed,
                           const std::map<int, HostTensor>& given, Repeats repeats, const StatedBounds& stated) {
  ir::check_sizes(op, sizes);
  std::vector<InputRange> ranges;
  on_deep_stack([&] { ranges = input_ranges(op, sizes, stated); });
  std::vector<HostTensor> tensors(ranges.size());
  for (int id = 0; id < tensors.size(); ++id) {
    if (given.contains(id)) {
      tensors[id] = given.at(id);
    } else if (op.tensors[id].role != ir::Role::Output) {
      const ElementType type = op.tensors[id].type;
      const std::vector<int64_t> shape = ir::shape_at(op, id, sizes);
      const bool may_repeat = repeats == Repeats::Allowed && !needs_every_value(ranges[id]);
      tensors[id] = may_repeat ? HostTensor::repeating(type, shape) : HostTensor(type, shape);
      fill(tensors[id], ranges[id], random_bits(seed, id));
    }
  }
  return {std::move(sizes), std::move(tensors)};
}

}  // namespace tilewright::reference
