// One warp's share of a tensor-core instruction: 16 rows, by some columns, over 32 bytes of depth.
#pragma once

#include "tests/emulator/machine.h"

namespace tilewright::emulator {

inline constexpr int kProductRows = 16;
inline constexpr int kMostColumns = 256;
inline constexpr int kDepthBytes = 2 * kChunkBytes;

// An operand's rows or columns, which are its lines. Floats hold the sums of one instruction's bytes exactly too.
class Matrix {
 public:
  Matrix(Type type, int lines, bool is_depth_major) : type_(type), lines_(lines), is_depth_major_(is_depth_major) {}

  int lines() const { return lines_; }
  int depth() const { return kDepthBytes / type_.bytes(); }
  bool is_fp8() const { return type_.is_float() && type_.bits == 8; }
  int line_stride() const { return is_depth_major_ ? depth() : 1; }
  int depth_stride() const { return is_depth_major_ ? 1 : lines_; }
  const float* data() const { return elements_; }

  // Each register holds half of the depth of eight lines.
  void read_registers(const Warp& warp, const Values& registers);
  // Reads lines from `first_line` on, through a wgmma descriptor, and adds what it read to `spans`.
  void read_shared(const Warp& warp, uint64_t descriptor, int first_line, std::vector<Span>& spans);

 private:
  void decode(const std::byte* chunk, int line, int depth);

  Type type_;
  int lines_;
  bool is_depth_major_;
  float elements_[kMostColumns * kDepthBytes];
};

// to = scale * rows * columns + from, in the layout of accumulators. Without `from`, nothing is added.
void multiply(const Warp& warp, const Matrix& rows, const Matrix& columns, float scale, const Values* from,
              const Values& to);

}  // namespace tilewright::emulator
