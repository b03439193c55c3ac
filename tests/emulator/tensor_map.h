// What TMA knows of a tensor. A kernel's argument is the address of one of these.
#pragma once

#include "runtime/plan/evaluate.h"
#include "runtime/plan/plan.h"
#include "tests/emulator/machine.h"

namespace tilewright::emulator {

// Axes are innermost first.
class TensorMap {
 public:
  // Refuses what the driver would.
  TensorMap(const plan::TensorMap& recipe, uint64_t address, const plan::Bindings& bindings);

  uint32_t box_bytes() const { return line_bytes_ * lines_; }

  // These copy the box at `corner`, which lies at `offset` of shared memory. Out of range, a load gives zeros and a
  // store is dropped. In im2col mode, `corner` is the first pixel, followed by the instruction's offsets.
  void load(const Warp& warp, const std::vector<int64_t>& corner, std::byte* box, uint32_t offset) const;
  void store(const Warp& warp, const std::vector<int64_t>& corner, const std::byte* box, uint32_t offset) const;

 private:
  // The bytes of one line of a box that are in range, and the address that its first byte would have.
  struct Line {
    int64_t begin = 0;
    int64_t end = 0;
    uint64_t address = 0;
  };

  void check(const std::vector<int64_t>& corner) const;
  Line line_of(const std::vector<int64_t>& corner, int number) const;
  void check_pixel(const std::vector<int64_t>& corner) const;
  // The coordinates of a line's first element.
  std::vector<int64_t> start_of(const std::vector<int64_t>& corner, int number) const;
  int64_t place_in_box(uint32_t offset, int line, int64_t byte) const;

  const plan::TensorMap& recipe_;
  uint64_t address_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> byte_strides_;
  int unit_;
  int line_bytes_;
  int lines_ = 1;
  bool is_empty_ = false;
};

}  // namespace tilewright::emulator
