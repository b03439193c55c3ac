#include "schedules/tiling/vectors.h"

#include <algorithm>

#include "compiler/planning/layout.h"
#include "compiler/planning/reshape.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// An access to a tensor of several rows is aligned only where the length of a row is a multiple of the vector.
bool align_rows(const Program& program, const Expr& access, int vector, std::vector<int64_t>& multiples) {
  if (program.target.is_host() || access->operands.size() == 1) return true;
  const Expr length = padded_shape(program, access->id).back();
  // A temporary is no reason to turn sizes away.
  if (program.storage(access->id).place != Place::Parameter) return known_multiple(length, multiples) % vector == 0;
  return assume_multiple(program, length, vector, multiples);
}

}  // namespace

Vectors::Vectors(const Program& program, const Nest& nest)
    : program_(program), nest_(nest), bounding_(bounding_indices(nest)) {
  for (const Expr& access : accesses_of(program, nest)) {
    for (int index : access->free_indices) {
      if (is_contiguous(program, access, index)) contiguous_[index].push_back(access);
    }
  }
}

int Vectors::widest(int index) const {
  if (bounding_.contains(index) || !contiguous_.contains(index)) return 1;
  int widest = 1;
  for (const Expr& access : contiguous_.at(index)) {
    int vector = program_.target.is_host() ? 32 : 16 / unit_bytes(program_.tensor(access->id).type);
    for (std::vector<int64_t> multiples(program_.sizes.size(), 1); !align_rows(program_, access, vector, multiples);)
      vector /= 2;
    widest = std::max(widest, vector);
  }
  return widest;
}

std::vector<int64_t> Vectors::size_multiples_for(const Tiling& tiling) const {
  std::vector<int64_t> multiples(program_.sizes.size(), 1);
  if (tiling.vector == 1) return multiples;
  for (const ir::Loop& loop : tiling.along ? shareable_loops(program_, nest_) : std::vector{nest_.rows.back()}) {
    if (!contiguous_.contains(loop.index)) continue;
    const int vector = std::min(tiling.vector, widest(loop.index));
    for (const Expr& access : contiguous_.at(loop.index)) {
      align_rows(program_, access, vector, multiples);
      const Expr merged = program_.target.is_host() ? nullptr : merged_row_length(program_, access->id);
      if (merged) assume_multiple(program_, merged, vector, multiples);
    }
  }
  return multiples;
}

}  // namespace tilewright::schedules
