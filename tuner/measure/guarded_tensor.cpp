#include "tuner/measure/guarded_tensor.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace tilewright::tuner {
namespace {

using reference::HostTensor;

constexpr size_t kChunkBytes = 16 << 20;

bool holds_only(std::span<const std::byte> bytes, uint8_t poison) {
  return std::ranges::all_of(bytes, [&](std::byte byte) { return byte == std::byte{poison}; });
}

void gather(HostTensor& gathered, size_t index, std::byte* source, bool high_nibble) {
  const ElementType type = gathered.type();
  if (is_packed(type)) {
    gathered.set_integer(index, HostTensor::view(type, {2}, source).integer_at(high_nibble));
  } else {
    std::memcpy(gathered.data() + index * unit_bytes(type), source, unit_bytes(type));
  }
}

}  // namespace

bool is_guard_intact(runtime::Device& device, const std::byte* address, uint8_t poison) {
  std::array<std::byte, kGuardBytes> band;
  device.download(band.data(), address, band.size());
  return holds_only(band, poison);
}

GuardedTensor::GuardedTensor(Rig& rig, ElementType type, std::vector<int64_t> stored_shape, Layout layout,
                             const HostTensor& contents)
    : rig_(&rig), type_(type), shape_(std::move(stored_shape)), layout_(layout), unit_bytes_(unit_bytes(type)) {
  for (int64_t extent : shape_) units_ *= extent;
  span_bytes_ = units_ == 0 ? 0 : offset_of(units_ - 1) + unit_bytes_;
  image_bytes_ = ((span_bytes_ + kGuardBytes - 1) / kGuardBytes + 2) * kGuardBytes;
  runtime::Device& device = rig.device();
  first_copy_ = device.allocate(image_bytes_);
  if (!contents.is_present()) return;

  pristine_ = device.allocate(image_bytes_);
  device.fill(pristine_.get(), kPoison, image_bytes_, rig.stream());
  std::byte* start = pristine_.get() + kGuardBytes;
  if (layout == Layout::Strided) {
    device.upload(start, spread_out(contents).data(), span_bytes_);
    return;
  }
  const size_t held = std::min(contents.held_bytes(), span_bytes_);
  device.upload(start, contents.data(), held);
  for (size_t done = held; done < span_bytes_; done *= 2) {
    device.copy(start + done, start, std::min(done, span_bytes_ - done), rig.stream());
  }
}

std::vector<std::byte> GuardedTensor::spread_out(const HostTensor& contents) const {
  std::vector<std::byte> spread(span_bytes_, std::byte{kPoison});
  const size_t row = shape_.empty() ? 1 : shape_.back();
  for (size_t first = 0; first < units_; first += row) {
    std::byte* to = &spread[offset_of(first)];
    for (size_t byte = 0; byte < row * unit_bytes_; ++byte) {
      to[byte + (byte & ~(unit_bytes_ - 1))] = *contents.address_of(first * unit_bytes_ + byte);
    }
  }
  return spread;
}

size_t GuardedTensor::offset_of(size_t unit) const {
  if (layout_ == Layout::Dense) return unit * unit_bytes_;
  return (1 + 2 * unit + (shape_.empty() ? 0 : unit / shape_.back())) * unit_bytes_;
}

std::byte* GuardedTensor::image(int copy) const {
  return copy == 0 ? first_copy_.get() : other_copies_.get() + (copy - 1) * image_bytes_;
}

void GuardedTensor::add_copies(int count) {
  if (count > 0) other_copies_ = rig_->device().allocate(count * image_bytes_);
  for (int copy = 0; copy <= count; ++copy) reset(copy);
}

plan::Operand GuardedTensor::operand(int copy) const {
  if (units_ == 0) return plan::Operand::tensor(nullptr, shape_);
  std::vector<int64_t> strides(shape_.size());
  int64_t step = layout_ == Layout::Dense ? 1 : 2;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    strides[axis] = step;
    step = step * shape_[axis] + (layout_ == Layout::Strided && axis + 1 == shape_.size() ? 1 : 0);
  }
  return plan::Operand::tensor(image(copy) + kGuardBytes + offset_of(0), shape_, strides.data());
}

void GuardedTensor::reset(int copy, uint8_t poison) {
  if (pristine_) return rig_->device().copy(image(copy), pristine_.get(), image_bytes_, rig_->stream());
  rig_->device().fill(image(copy), poison, image_bytes_, rig_->stream());
  if (copy == 0) poison_ = poison;
}

// Moves a strided tensor's elements together. False if a gap was written.
bool GuardedTensor::close_gaps(std::span<std::byte> bytes) const {
  bool intact = true;
  size_t gap = 0;
  for (size_t unit = 0; unit < units_; ++unit) {
    const size_t offset = offset_of(unit);
    intact &= holds_only(bytes.subspan(gap, offset - gap), poison_);
    std::memcpy(&bytes[unit * unit_bytes_], &bytes[offset], unit_bytes_);
    gap = offset + unit_bytes_;
  }
  return intact;
}

void GuardedTensor::find_poison(std::span<const std::byte> bytes, size_t first_unit,
                                std::vector<bool>& poisoned) const {
  for (size_t at = 0; at < bytes.size();) {
    const auto* found = static_cast<const std::byte*>(std::memchr(&bytes[at], poison_, bytes.size() - at));
    if (!found) return;
    const size_t unit = (found - bytes.data()) / unit_bytes_;
    if (holds_only(bytes.subspan(unit * unit_bytes_, unit_bytes_), poison_)) {
      poisoned.resize(units_);
      poisoned[first_unit + unit] = true;
    }
    at = (unit + 1) * unit_bytes_;
  }
}

GuardedTensor::Readback GuardedTensor::read(const reference::ExpectedTensor& expected, bool whole) const {
  runtime::Device& device = rig_->device();
  const std::byte* data = image(0) + kGuardBytes;
  Readback result;
  result.wrote_outside =
      !is_guard_intact(device, image(0), poison_) || !is_guard_intact(device, data + span_bytes_, poison_);
  result.gathered = HostTensor(type_, {static_cast<int64_t>(expected.elements.size())});
  const auto place = [&](size_t i) {
    return reference::place_of(type_, expected.shape, expected.elements[i].position);
  };

  static thread_local std::vector<std::byte> staging(kChunkBytes);  // Kept, for fresh pages cost more than the copy.
  if (!whole) {
    for (size_t i = 0; i < expected.elements.size(); ++i) {
      device.download(staging.data(), data + offset_of(place(i).byte / unit_bytes_), unit_bytes_);
      gather(result.gathered, i, staging.data(), place(i).high_nibble);
    }
    return result;
  }

  const size_t chunk_bytes = layout_ == Layout::Strided ? span_bytes_ : kChunkBytes;
  staging.resize(std::max(staging.size(), chunk_bytes));
  size_t next = 0;
  for (size_t start = 0; start < span_bytes_; start += chunk_bytes) {
    std::span<std::byte> chunk(staging.data(), std::min(chunk_bytes, span_bytes_ - start));
    device.download(chunk.data(), data + start, chunk.size());
    if (layout_ == Layout::Strided) {
      result.wrote_outside |= !close_gaps(chunk);
      chunk = chunk.first(units_ * unit_bytes_);
    }
    if (!pristine_) find_poison(chunk, start / unit_bytes_, result.poisoned);
    for (; next < expected.elements.size(); ++next) {
      const auto [byte, high_nibble] = place(next);
      if (byte >= start + chunk.size()) break;
      gather(result.gathered, next, &chunk[byte - start], high_nibble);
    }
  }
  return result;
}

}  // namespace tilewright::tuner
