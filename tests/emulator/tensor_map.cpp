#include "tests/emulator/tensor_map.h"

#include <algorithm>
#include <cstring>

#include "compiler/reference/rounding.h"
#include "runtime/plan/pixel_maps.h"

namespace tilewright::emulator {
namespace {

constexpr int kLongestSide = 256;
constexpr int64_t kStrideLimit = int64_t{1} << 40;

}  // namespace

TensorMap::TensorMap(const plan::TensorMap& recipe, uint64_t address, const plan::Bindings& bindings)
    : recipe_(recipe), address_(address), unit_(recipe.element_bytes), line_bytes_(recipe.box[0] * unit_) {
  for (size_t axis = 0; axis < recipe.extents.size(); ++axis) {
    extents_.push_back(evaluate(recipe.extents[axis], bindings));
    byte_strides_.push_back(axis == 0 ? unit_ : evaluate(recipe.byte_strides[axis - 1], bindings));
    is_empty_ |= plan::is_empty_along(recipe, axis, extents_[axis]);
    if (axis > 1 && !recipe.pixels.empty()) continue;
    if (axis > 0) lines_ *= recipe.box[axis];
    if (recipe.box[axis] < 1 || recipe.box[axis] > kLongestSide)
      fault("a TMA box cannot have a side of {}", recipe.box[axis]);
  }
  if (is_empty_) return;
  if (address % kChunkBytes != 0) fault("a tensor map's address is misaligned");
  for (size_t axis = 1; axis < extents_.size(); ++axis) {
    const int64_t stride = byte_strides_[axis];
    if (stride % kChunkBytes != 0 || stride < 0 || stride >= kStrideLimit)
      fault("a tensor map cannot have a stride of {} bytes", stride);
  }
  if (line_bytes_ % kChunkBytes != 0) fault("a TMA box cannot have lines of {} bytes", line_bytes_);
  if (recipe.swizzle_bytes != 0 && line_bytes_ != recipe.swizzle_bytes)
    fault("a TMA box has lines of {} bytes under a swizzle of {}", line_bytes_, recipe.swizzle_bytes);
}

void TensorMap::check(const std::vector<int64_t>& corner) const {
  if (is_empty_) fault("TMA uses the map of an empty tensor");
  check_pixel(corner);
  if (corner.size() != extents_.size() + recipe_.pixels.size())
    fault("TMA has {} coordinates for a map of {} axes", corner.size(), extents_.size());
  if (corner[0] * unit_ % kChunkBytes != 0) fault("a TMA box starts misaligned, at element {} of its line", corner[0]);
}

void TensorMap::check_pixel(const std::vector<int64_t>& corner) const {
  const size_t count = recipe_.pixels.size();
  for (size_t axis = 0; axis < count && corner.size() == extents_.size() + count; ++axis) {
    const plan::PixelAxis pixels = recipe_.pixels[axis];
    const int64_t distance = corner[extents_.size() + axis];
    if (!is_encodable(pixels, count)) fault("an im2col map cannot have corners {} and {}", pixels.lower, pixels.upper);
    if (distance >> plan::pixel_field_bits(count) != 0) fault("an im2col offset of {} is too large", distance);
    if (corner[axis + 1] < pixels.lower || corner[axis + 1] >= extents_[axis + 1] + pixels.upper)
      fault("an im2col copy starts at {}, outside its bounding box", corner[axis + 1]);
  }
}

// Im2col mode walks the bounding box from the first pixel on, and goes on in the next image after it.
std::vector<int64_t> TensorMap::start_of(const std::vector<int64_t>& corner, int number) const {
  std::vector<int64_t> at(corner.begin(), corner.begin() + std::ssize(extents_));
  const size_t count = recipe_.pixels.size();
  if (count == 0) {
    for (size_t axis = 1; axis < at.size(); number /= recipe_.box[axis++]) at[axis] += number % recipe_.box[axis];
    return at;
  }
  for (int pixel = 0; pixel < number; ++pixel) {
    size_t axis = 1;
    for (; axis <= count; ++axis) {
      const plan::PixelAxis pixels = recipe_.pixels[axis - 1];
      at[axis] += pixels.step;
      if (at[axis] < extents_[axis] + pixels.upper) break;
      at[axis] = pixels.lower;
    }
    if (axis > count) ++at[axis];
  }
  for (size_t axis = 0; axis < count; ++axis) at[axis + 1] += corner[at.size() + axis];
  return at;
}

TensorMap::Line TensorMap::line_of(const std::vector<int64_t>& corner, int number) const {
  const int64_t first = corner[0] * unit_;
  uint64_t address = address_ + first;
  const std::vector<int64_t> at = start_of(corner, number);
  for (size_t axis = 1; axis < at.size(); ++axis) {
    if (at[axis] < 0 || at[axis] >= extents_[axis]) return {};
    address += at[axis] * byte_strides_[axis];
  }
  return {std::max<int64_t>(-first, 0), std::min<int64_t>(extents_[0] * unit_ - first, line_bytes_), address};
}

int64_t TensorMap::place_in_box(uint32_t offset, int line, int64_t byte) const {
  return swizzled(offset + line * line_bytes_ + byte, recipe_.swizzle_bytes) - offset;
}

void TensorMap::load(const Warp& warp, const std::vector<int64_t>& corner, std::byte* box, uint32_t offset) const {
  check(corner);
  std::memset(box, 0, box_bytes());
  for (int number = 0; number < lines_; ++number) {
    const Line line = line_of(corner, number);
    for (int64_t byte = line.begin; byte < line.end; byte += kChunkBytes) {
      const int64_t size = std::min<int64_t>(line.end - byte, kChunkBytes);
      std::memcpy(box + place_in_box(offset, number, byte), warp.global(line.address + byte, size, 1, false), size);
    }
  }
  if (!recipe_.rounds_to_tf32) return;
  for (uint32_t byte = 0; byte < box_bytes(); byte += unit_) {
    float value = 0;
    std::memcpy(&value, box + byte, unit_);
    value = static_cast<float>(reference::round_to_tf32(value));
    std::memcpy(box + byte, &value, unit_);
  }
}

void TensorMap::store(const Warp& warp, const std::vector<int64_t>& corner, const std::byte* box,
                      uint32_t offset) const {
  check(corner);
  if (std::ranges::min(corner) < 0) fault("a TMA store cannot start at a negative coordinate");
  for (int number = 0; number < lines_; ++number) {
    const Line line = line_of(corner, number);
    for (int64_t byte = line.begin; byte < line.end; byte += kChunkBytes) {
      const int64_t size = std::min<int64_t>(line.end - byte, kChunkBytes);
      std::memcpy(warp.global(line.address + byte, size, 1, true), box + place_in_box(offset, number, byte), size);
    }
  }
}

}  // namespace tilewright::emulator
