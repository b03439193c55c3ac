#include "compiler/reference/host_tensor.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <utility>

#include "compiler/error.h"
#include "compiler/reference/rounding.h"

namespace tilewright::reference {
namespace {

constexpr size_t kAlignment = 256;

// Filling a tensor, and walking down its columns, are otherwise mostly page faults and TLB misses.
void prefer_huge_pages(void* start, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, start, bytes)) madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

template <typename T>
T load(const HostTensor& tensor, int64_t element) {
  T value;
  std::memcpy(&value, tensor.address_of(element * sizeof(T)), sizeof(T));
  return value;
}

template <typename T>
void store(HostTensor& tensor, int64_t element, T value) {
  std::memcpy(tensor.data() + (tensor.address_of(element * sizeof(T)) - tensor.data()), &value, sizeof(T));
}

uint8_t load_nibble(const HostTensor& tensor, int64_t element) {
  const auto [byte, high_nibble] = place_of(tensor.type(), tensor.shape(), element);
  return load<uint8_t>(tensor, byte) >> (high_nibble ? 4 : 0) & 0xF;
}

void store_nibble(HostTensor& tensor, int64_t element, int64_t value) {
  const auto [byte, high_nibble] = place_of(tensor.type(), tensor.shape(), element);
  const int shift = high_nibble ? 4 : 0;
  const int other_half = load<uint8_t>(tensor, byte) & ~(0xF << shift);
  store(tensor, byte, static_cast<uint8_t>(other_half | (value & 0xF) << shift));
}

}  // namespace

ElementPlace place_of(ElementType type, const std::vector<int64_t>& shape, int64_t element) {
  if (!is_packed(type)) return {element * unit_bytes(type), false};
  const int64_t columns = shape.empty() ? 1 : shape.back();
  const int64_t nibble = columns % 2 == 0 ? element : element + element / columns;
  return {nibble / 2, nibble % 2 == 1};
}

void HostTensor::set_layout(ElementType type, std::vector<int64_t> shape) {
  present_ = true;
  type_ = type;
  shape_ = std::move(shape);
  element_count_ = 1;
  for (int64_t extent : shape_) element_count_ *= extent;
  byte_count_ = element_count_ == 0 ? 0 : place_of(type, shape_, element_count_).byte;
}

HostTensor::HostTensor(ElementType type, std::vector<int64_t> shape) {
  set_layout(type, std::move(shape));
  allocate();
}

HostTensor HostTensor::repeating(ElementType type, std::vector<int64_t> shape) {
  HostTensor tensor;
  tensor.set_layout(type, std::move(shape));
  tensor.repeats_ = tensor.byte_count_ > kPeriodBytes;
  tensor.allocate();
  return tensor;
}

void HostTensor::allocate() {
  // Large blocks from calloc are zeroed a page at a time, by whichever thread first touches them.
  size_t room = held_bytes() + kAlignment;
  void* start = std::calloc(room, 1);
  if (!start) {
    throw UserError(
        fmt::format("a tensor {}[{}] needs {} bytes, above the limit of this machine's memory; use smaller "
                    "sizes",
                    name_of(type_), fmt::join(shape_, ", "), byte_count_));
  }
  prefer_huge_pages(start, room);
  const std::shared_ptr<void> block(start, std::free);
  bytes_ = {block, static_cast<std::byte*>(std::align(kAlignment, held_bytes(), start, room))};
}

HostTensor HostTensor::view(ElementType type, std::vector<int64_t> shape, void* data) {
  HostTensor tensor;
  tensor.set_layout(type, std::move(shape));
  tensor.bytes_ = {std::shared_ptr<void>(), static_cast<std::byte*>(data)};
  return tensor;
}

HostTensor HostTensor::clone() const {
  if (!present_) return {};
  HostTensor copy = *this;
  copy.allocate();
  if (byte_count_ > 0) std::memcpy(copy.data(), data(), held_bytes());
  return copy;
}

double HostTensor::real_at(int64_t element) const {
  switch (type_) {
    case ElementType::F16: return from_f16(load<uint16_t>(*this, element));
    case ElementType::BF16: return from_bf16(load<uint16_t>(*this, element));
    case ElementType::F32: return load<float>(*this, element);
    case ElementType::F64: return load<double>(*this, element);
    case ElementType::F8E4M3:
    case ElementType::F8E5M2: return from_narrow(type_, load<uint8_t>(*this, element));
    case ElementType::F4E2M1: return from_narrow(type_, load_nibble(*this, element));
    default: return static_cast<double>(integer_at(element));
  }
}

int64_t HostTensor::integer_at(int64_t element) const {
  switch (type_) {
    case ElementType::I8: return load<int8_t>(*this, element);
    case ElementType::U8: return load<uint8_t>(*this, element);
    case ElementType::I16: return load<int16_t>(*this, element);
    case ElementType::U16: return load<uint16_t>(*this, element);
    case ElementType::U32: return load<uint32_t>(*this, element);
    case ElementType::I32: return load<int32_t>(*this, element);
    case ElementType::I64: return load<int64_t>(*this, element);
    case ElementType::Bool: return load<uint8_t>(*this, element) != 0;
    case ElementType::I4: return (load_nibble(*this, element) ^ 8) - 8;
    case ElementType::U4: return load_nibble(*this, element);
    default: return truncate(ElementType::I64, real_at(element));
  }
}

void HostTensor::set_real(int64_t element, double value) {
  switch (type_) {
    case ElementType::F16: return store(*this, element, to_f16(value));
    case ElementType::BF16: return store(*this, element, to_bf16(value));
    case ElementType::F32: return store(*this, element, static_cast<float>(value));
    case ElementType::F64: return store(*this, element, value);
    case ElementType::F8E4M3:
    case ElementType::F8E5M2: return store(*this, element, to_narrow(type_, value));
    case ElementType::F4E2M1: return store_nibble(*this, element, to_narrow(type_, value));
    default: return set_integer(element, truncate(type_, value));
  }
}

void HostTensor::set_integer(int64_t element, int64_t value) {
  if (is_float(type_)) return set_real(element, static_cast<double>(value));
  value = saturate(type_, value);
  switch (bits_of(type_)) {
    case 64: return store(*this, element, value);
    case 32: return store(*this, element, static_cast<int32_t>(value));
    case 16: return store(*this, element, static_cast<uint16_t>(value));
    case 8: return store(*this, element, static_cast<uint8_t>(value));
    default: return store_nibble(*this, element, value);
  }
}

}  // namespace tilewright::reference
