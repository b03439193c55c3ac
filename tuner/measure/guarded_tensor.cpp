#include "tuner/measure/guarded_tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <numeric>

#include "compiler/reference/parallel.h"

namespace tilewright::tuner {
namespace {

using reference::HostTensor;

constexpr int64_t kScanGrain = 2 << 20;
constexpr size_t kScanBlock = 4096;

// Without an early exit, the loop is vectorised.
template <class Unit>
bool holds_unit(std::span<const std::byte> bytes, uint8_t poison) {
  Unit wanted;
  std::memset(&wanted, poison, sizeof(Unit));
  Unit found = 0;
  for (size_t i = 0; i < bytes.size() / sizeof(Unit); ++i) {
    Unit unit;
    std::memcpy(&unit, &bytes[i * sizeof(Unit)], sizeof(Unit));
    found |= static_cast<Unit>(unit == wanted);
  }
  return found != 0;
}

// May also be true where half of a 64-bit unit is poison.
bool may_hold_poison(std::span<const std::byte> bytes, size_t unit_bytes, uint8_t poison) {
  if (unit_bytes == 1) return holds_unit<uint8_t>(bytes, poison);
  return unit_bytes == 2 ? holds_unit<uint16_t>(bytes, poison) : holds_unit<uint32_t>(bytes, poison);
}

bool holds_only(std::span<const std::byte> bytes, uint8_t poison) {
  std::byte differences{0};
  for (std::byte byte : bytes) differences |= byte ^ std::byte{poison};
  return differences == std::byte{0};
}

// The steps count units. The two may overlap where `to` comes first.
void move_units(std::byte* to, size_t to_step, const std::byte* from, size_t from_step, size_t count,
                size_t unit_bytes) {
  if (to_step == 1 && from_step == 1) return void(std::memmove(to, from, count * unit_bytes));
  const auto move_as = [&](auto unit) {
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(&unit, from + i * from_step * sizeof(unit), sizeof(unit));
      std::memcpy(to + i * to_step * sizeof(unit), &unit, sizeof(unit));
    }
  };
  switch (unit_bytes) {
    case 1: return move_as(uint8_t{});
    case 2: return move_as(uint16_t{});
    case 4: return move_as(uint32_t{});
    default: return move_as(uint64_t{});
  }
}

void gather(HostTensor& gathered, size_t index, std::byte* source, bool high_nibble) {
  const ElementType type = gathered.type();
  if (is_packed(type)) {
    gathered.set_real(index, HostTensor::view(type, {2}, source).real_at(high_nibble));
  } else {
    std::memcpy(gathered.data() + index * unit_bytes(type), source, unit_bytes(type));
  }
}

std::vector<int64_t> strides_of(const std::vector<int64_t>& shape, Layout layout, int64_t unit_bytes) {
  constexpr int64_t kAlignmentBytes = 16;
  std::vector<int64_t> strides(shape.size());
  int64_t step = layout == Layout::Strided ? 2 : 1;
  int64_t dense = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const bool is_row = axis + 1 == shape.size();
    strides[axis] = step;
    step *= shape[axis];
    dense *= shape[axis];
    if (layout == Layout::Strided && is_row) ++step;
    if (layout == Layout::Padded || (layout == Layout::Sliced && is_row)) {
      const int64_t multiple = std::gcd(dense, kAlignmentBytes / unit_bytes);
      step = (step / multiple + 1) * multiple;
    }
  }
  return strides;
}

}  // namespace

bool is_guard_intact(runtime::Device& device, const std::byte* address, uint8_t poison) {
  std::array<std::byte, kGuardBytes> band;
  device.download(band.data(), address, band.size());
  return holds_only(band, poison);
}

GuardedTensor::GuardedTensor(Rig& rig, ElementType type, std::vector<int64_t> stored_shape, Layout layout,
                             const HostTensor& contents)
    : rig_(&rig),
      type_(type),
      shape_(std::move(stored_shape)),
      layout_(layout),
      unit_bytes_(unit_bytes(type)),
      strides_(strides_of(shape_, layout, unit_bytes(type))) {
  for (int64_t extent : shape_) units_ *= extent;
  span_bytes_ = units_ == 0 ? 0 : offset_of(units_ - 1) + unit_bytes_;
  image_bytes_ = ((span_bytes_ + kGuardBytes - 1) / kGuardBytes + 2) * kGuardBytes;
  runtime::Device& device = rig.device();
  first_copy_ = device.allocate(image_bytes_);
  if (!contents.is_present()) return;

  pristine_ = device.allocate(image_bytes_);
  device.fill(pristine_.get(), kPoison, image_bytes_, rig.stream());
  std::byte* start = pristine_.get() + kGuardBytes;
  if (layout != Layout::Dense) {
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
  for (size_t unit = 0; unit < units_;) {
    const std::byte* source = contents.address_of(unit * unit_bytes_);
    const size_t held = (contents.data() + contents.held_bytes() - source) / unit_bytes_;
    const size_t count = std::min(row_length() - unit % row_length(), held);
    move_units(&spread[offset_of(unit)], row_step(), source, 1, count, unit_bytes_);
    unit += count;
  }
  return spread;
}

size_t GuardedTensor::offset_of(size_t unit) const {
  if (layout_ == Layout::Dense) return unit * unit_bytes_;
  size_t offset = layout_ == Layout::Strided ? 1 : 0;
  for (size_t axis = shape_.size(); axis-- > 0; unit /= shape_[axis]) offset += unit % shape_[axis] * strides_[axis];
  return offset * unit_bytes_;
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
  return plan::Operand::tensor(image(copy) + kGuardBytes + offset_of(0), shape_, strides_.data());
}

void GuardedTensor::reset(int copy, uint8_t poison) {
  if (pristine_) return rig_->device().copy(image(copy), pristine_.get(), image_bytes_, rig_->stream());
  rig_->device().fill(image(copy), poison, image_bytes_, rig_->stream());
  if (copy == 0) poison_ = poison;
}

// Moves a strided tensor's elements together. False if a gap was written.
bool GuardedTensor::close_gaps(std::span<std::byte> bytes) const {
  bool intact = true;
  std::vector<std::byte> gaps((row_length() - 1) * (row_step() - 1) * unit_bytes_);  // Within a row.
  for (size_t unit = 0, end = 0; unit < units_; unit += row_length()) {
    const size_t start = offset_of(unit);
    if (!gaps.empty())
      move_units(gaps.data(), 1, &bytes[start + unit_bytes_], row_step(), row_length() - 1, unit_bytes_);
    intact &= holds_only(bytes.subspan(end, start - end), poison_) && holds_only(gaps, poison_);
    move_units(&bytes[unit * unit_bytes_], 1, &bytes[start], row_step(), row_length(), unit_bytes_);
    end = start + row_length() * unit_bytes_ + gaps.size();
  }
  return intact;
}

void GuardedTensor::find_poison(std::span<const std::byte> bytes, size_t first_unit,
                                std::vector<bool>& poisoned) const {
  std::mutex mutex;
  const auto scan = [&](int64_t begin, int64_t end) {
    for (size_t block = begin; block < end; block += kScanBlock) {
      const size_t block_end = std::min<size_t>(block + kScanBlock, end);
      if (!may_hold_poison(bytes.subspan(block, block_end - block), unit_bytes_, poison_)) continue;
      const std::lock_guard lock(mutex);
      for (size_t at = block; at < block_end; at += unit_bytes_) {
        if (!holds_only(bytes.subspan(at, unit_bytes_), poison_)) continue;
        poisoned.resize(units_);
        poisoned[first_unit + at / unit_bytes_] = true;
      }
    }
  };
  if (bytes.size() <= kScanGrain) return scan(0, std::ssize(bytes));
  reference::parallel_for(std::ssize(bytes), kScanGrain, scan);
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

  std::span<std::byte> staging = rig_->staging();
  if (!whole) {
    for (size_t i = 0; i < expected.elements.size(); ++i) {
      device.download(staging.data(), data + offset_of(place(i).byte / unit_bytes_), unit_bytes_);
      gather(result.gathered, i, staging.data(), place(i).high_nibble);
    }
    return result;
  }

  // The gaps are closed in one piece.
  std::vector<std::byte> larger(layout_ != Layout::Dense && span_bytes_ > staging.size() ? span_bytes_ : 0);
  if (!larger.empty()) staging = larger;
  const size_t chunk_bytes = staging.size();
  size_t next = 0;
  for (size_t start = 0; start < span_bytes_; start += chunk_bytes) {
    std::span<std::byte> chunk(staging.data(), std::min(chunk_bytes, span_bytes_ - start));
    device.download(chunk.data(), data + start, chunk.size());
    if (layout_ != Layout::Dense) {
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
