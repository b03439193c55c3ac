#include "tests/emulator/product.h"

#include <cstring>

#include "compiler/reference/rounding.h"
#include "tests/emulator/arithmetic.h"

namespace tilewright::emulator {
namespace {

// Operands are built of matrices of 8 chunks, and accumulators of 8 by 8 sums.
constexpr int kEight = 8;

struct Descriptor {
  uint32_t start;
  uint32_t leading_offset;
  uint32_t stride_offset;
  uint32_t swizzle_bytes;

  explicit Descriptor(uint64_t bits)
      : start(field(bits) - kSharedStart),
        leading_offset(field(bits >> 16)),
        stride_offset(field(bits >> 32)),
        swizzle_bytes(std::array{0, 128, 64, 32}[bits >> 62]) {
    if ((bits >> 49 & 7) != 0) fault("the emulator does not know a descriptor's base offset");
    if ((bits & 0x3FF1'C000'C000'C000) != 0) fault("the descriptor {:#018x} has bits outside its fields", bits);
  }

  static uint32_t field(uint64_t bits) { return (bits & 0x3FFF) * kChunkBytes; }

  // These two are the canonical layouts of the PTX ISA: K-major, and MN-major.
  uint32_t chunk_along_depth(uint32_t line, uint32_t chunk) const {
    const uint32_t within = swizzle_bytes == 0 ? line % kEight * kChunkBytes + chunk * leading_offset
                                               : line % kEight * swizzle_bytes + chunk * kChunkBytes;
    return swizzled(start + line / kEight * stride_offset + within, swizzle_bytes);
  }

  uint32_t chunk_across_lines(uint32_t chunk, uint32_t depth) const {
    if (swizzle_bytes == 0)
      return start + chunk * stride_offset + depth % kEight * kChunkBytes + depth / kEight * leading_offset;
    const uint32_t byte = chunk * kChunkBytes;
    const uint32_t across = (byte >> std::countr_zero(swizzle_bytes)) * leading_offset + (byte & (swizzle_bytes - 1));
    return swizzled(start + across + depth % kEight * swizzle_bytes + depth / kEight * stride_offset, swizzle_bytes);
  }
};

template <typename Unit, typename Convert>
void decode_as(const std::byte* chunk, float* to, Convert convert) {
  Unit units[kChunkBytes / sizeof(Unit)];
  std::memcpy(units, chunk, kChunkBytes);
  for (size_t i = 0; i < std::size(units); ++i) to[i] = convert(units[i]);
}

using EightRows = float __attribute__((vector_size(kEight * sizeof(float))));

// Lane 4r + q has row r of the q-th of four columns.
template <typename Sum>
void accumulate(const EightRows (&columns)[4], const Sum* from, Sum* to) {
  Sum sums[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) sums[lane] = static_cast<Sum>(columns[lane % 4][lane / 4]);
  for (int lane = 0; from && lane < kLanes; ++lane) sums[lane] += from[lane];
  std::memcpy(to, sums, sizeof sums);
}

// The PTX ISA says only that FP8 sums are shorter than f32. By published measurements, the terms and the earlier sum
// are cut off 13 bits below the largest of them, and so is the result below its own first bit.
EightRows short_sum(const EightRows (&terms)[kDepthBytes + 1]) {
  using Bits = int32_t __attribute__((vector_size(sizeof(EightRows))));
  constexpr int kDropped = 23 - 13;
  constexpr int kInfinity = 0x7F800000;
  Bits exponent = Bits{} + (64 << 23);
  EightRows plain{};
  for (const EightRows& term : terms) {
    const Bits own = __builtin_bit_cast(Bits, term) & kInfinity;
    exponent = own > exponent ? own : exponent;
    plain += term;
  }
  const EightRows step = __builtin_bit_cast(EightRows, exponent) * 0x1p-13F;
  const EightRows steps_in_one = 1 / step;
  Bits steps{};
  for (const EightRows& term : terms) steps += __builtin_convertvector(term * steps_in_one, Bits);
  const Bits sum = __builtin_bit_cast(Bits, __builtin_convertvector(steps, EightRows) * step) >> kDropped << kDropped;
  return __builtin_bit_cast(EightRows, exponent == kInfinity ? __builtin_bit_cast(Bits, plain) : sum);
}

// One register of sums. Its four columns start at `first`, and lie two lines apart.
void accumulate_fp8(const EightRows (&rows)[kDepthBytes][2], int half, const float* first, const float* from,
                    float* to) {
  for (int q = 0; q < 4; ++q) {
    EightRows terms[kDepthBytes + 1] = {};
    for (int k = 0; k < kDepthBytes; ++k) terms[k] = rows[k][half] * first[2 * q * kDepthBytes + k];
    for (int row = 0; from && row < kEight; ++row) terms[kDepthBytes][row] = from[4 * row + q];
    const EightRows sums = short_sum(terms);
    for (int row = 0; row < kEight; ++row) to[4 * row + q] = sums[row];
  }
}

}  // namespace

void Matrix::decode(const std::byte* chunk, int line, int depth) {
  float* to = elements_ + line * line_stride() + depth * depth_stride();
  if (is_fp8()) {
    const ElementType type = type_.kind == Type::Float ? ElementType::F8E4M3 : ElementType::F8E5M2;
    return decode_as<uint8_t>(chunk, to, [type](uint8_t code) { return reference::from_narrow(type, code); });
  }
  // Tensor cores ignore the low bits of a TF32 operand.
  if (type_.bits == 32)
    return decode_as<uint32_t>(chunk, to, [](uint32_t bits) { return std::bit_cast<float>(bits >> 13 << 13); });
  switch (type_.kind) {
    case Type::Int: return decode_as<int8_t>(chunk, to, std::identity());
    case Type::UInt: return decode_as<uint8_t>(chunk, to, std::identity());
    case Type::Float: return decode_as<_Float16>(chunk, to, std::identity());
    case Type::BFloat: return decode_as<uint16_t>(chunk, to, from_bf16);
  }
}

void Matrix::read_registers(const Warp& warp, const Values& registers) {
  const int eights = lines_ / kEight;
  for (int i = 0; i < 2 * eights; ++i) {
    for (int line = 0; line < kEight; ++line)
      decode(warp.lanes<std::byte>(registers[i].slot) + line * kChunkBytes, i % eights * kEight + line,
             i / eights * depth() / 2);
  }
}

void Matrix::read_shared(const Warp& warp, uint64_t bits, int first_line, std::vector<Span>& spans) {
  const Descriptor descriptor(bits);
  const auto read = [&](uint32_t offset, int line, int depth) {
    decode(warp.block->shared.begin_read(spans.emplace_back(Span{offset, kChunkBytes}), 1, warp.number), line, depth);
  };
  if (is_depth_major_) {
    for (int line = 0; line < lines_; ++line) {
      for (int half = 0; half < 2; ++half)
        read(descriptor.chunk_along_depth(first_line + line, half), line, half * depth() / 2);
    }
  } else {
    for (int k = 0; k < depth(); ++k) {
      for (int line = 0; line < lines_; line += kEight)
        read(descriptor.chunk_across_lines((first_line + line) / kEight, k), line, k);
    }
  }
}

void multiply(const Warp& warp, const Matrix& rows, const Matrix& columns, float scale, const Values* from,
              const Values& to) {
  const int depth = rows.depth();
  EightRows halves[kDepthBytes][2];
  for (int k = 0; k < depth; ++k) {
    for (int row = 0; row < kProductRows; ++row)
      halves[k][row / kEight][row % kEight] = scale * rows.data()[row * rows.line_stride() + k * rows.depth_stride()];
  }
  const int line_stride = columns.line_stride();
  const int depth_stride = columns.depth_stride();
  // Of eight columns, registers 0 and 1 have the even and the odd ones in the upper rows, and 2 and 3 in the lower.
  for (int eight = 0; eight < columns.lines() / kEight; ++eight) {
    for (int odd = 0; odd < 2; ++odd) {
      EightRows sums[2][4] = {};
      const float* first = columns.data() + (eight * kEight + odd) * line_stride;
      for (int half = 0; rows.is_fp8() && half < 2; ++half) {
        const int i = 4 * eight + 2 * half + odd;
        accumulate_fp8(halves, half, first, from ? warp.lanes<float>((*from)[i].slot) : nullptr,
                       warp.lanes<float>(to[i].slot));
      }
      if (rows.is_fp8()) continue;
      for (int k = 0; k < depth; ++k, first += depth_stride) {
        for (int q = 0; q < 4; ++q) {
          for (int half = 0; half < 2; ++half) sums[half][q] += halves[k][half] * first[2 * q * line_stride];
        }
      }
      for (int half = 0; half < 2; ++half) {
        const int i = 4 * eight + 2 * half + odd;
        const auto add = [&]<typename Sum>(Sum) {
          accumulate(sums[half], from ? warp.lanes<Sum>((*from)[i].slot) : nullptr, warp.lanes<Sum>(to[i].slot));
        };
        to[i].type.is_float() ? add(0.0F) : add(0);
      }
    }
  }
}

}  // namespace tilewright::emulator
