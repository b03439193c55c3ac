#include "tests/schedules/support/placed.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {
namespace {

constexpr auto kPoison = std::byte{0xFF};

std::vector<int64_t> strides_of(const std::vector<int64_t>& shape, Layout layout) {
  std::vector<int64_t> strides(shape.size());
  int64_t stride = layout == Layout::Scattered ? 2 : 1;
  for (size_t inner = 0; inner < shape.size(); ++inner) {
    const size_t axis = layout == Layout::Transposed              ? inner
                        : layout == Layout::Permuted && inner > 0 ? inner - 1
                                                                  : shape.size() - 1 - inner;
    strides[axis] = layout == Layout::Reversed ? -stride : stride;
    stride *= shape[axis] + (layout == Layout::Sliced && inner == 0 ? 16 : 0);
    if (layout == Layout::Permuted) stride = (stride + 15) / 16 * 16;
  }
  return strides;
}

}  // namespace

// Gives each unit's offset in the dense tensor and in the buffer.
template <typename Visit>
void Placed::for_each_unit(Visit visit) const {
  const int64_t count = std::reduce(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies());
  std::vector<int64_t> at(shape_.size());
  for (int64_t unit = 0, offset = 0; unit < count; ++unit) {
    visit(unit * unit_, first_ + offset * unit_);
    for (size_t axis = at.size(); axis-- > 0; at[axis] = 0) {
      offset += strides_[axis];
      if (++at[axis] < shape_[axis]) break;
      offset -= strides_[axis] * shape_[axis];
    }
  }
}

Placed::Placed(runtime::Device& device, ElementType type, std::vector<int64_t> shape, Layout layout,
               const std::byte* contents, bool has_guard_bands)
    : device_(device), unit_(unit_bytes(type)), shape_(std::move(shape)), strides_(strides_of(shape_, layout)) {
  // Without a guard band, a memory checker sees even the nearest stray read.
  const int64_t guard = has_guard_bands ? setting("TILEWRIGHT_TEST_GUARD_BYTES", 256) : 0;
  int64_t span = 0;
  if (std::ranges::count(shape_, 0) == 0) {
    span = unit_;
    for (size_t axis = 0; axis < shape_.size(); ++axis) span += (shape_[axis] - 1) * std::abs(strides_[axis]) * unit_;
  }
  const int64_t start = guard + (layout == Layout::Shifted || layout == Layout::Scattered ? unit_ : 0);
  first_ = start + (layout == Layout::Reversed && span > 0 ? span - unit_ : 0);
  bytes_ = start + span + guard;
  std::vector<std::byte> image(bytes_, kPoison);
  if (contents) for_each_unit([&](int64_t from, int64_t to) { std::memcpy(&image[to], contents + from, unit_); });
  buffer_ = device.allocate(bytes_);
  device.upload(buffer_.get(), image.data(), bytes_);
}

bool Placed::fetch(reference::HostTensor& tensor) const {
  std::vector<std::byte> image(bytes_);
  device_.download(image.data(), buffer_.get(), bytes_);
  for_each_unit([&](int64_t to, int64_t from) {
    std::memcpy(tensor.data() + to, &image[from], unit_);
    std::fill_n(&image[from], unit_, kPoison);
  });
  return std::ranges::count(image, kPoison) == bytes_;
}

}  // namespace tilewright::test_support
