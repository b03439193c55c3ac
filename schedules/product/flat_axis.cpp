#include "schedules/product/flat_axis.h"

#include <numeric>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::schedules {

using namespace planning;

ir::Expr turns_of(const Program& program, const ir::Expr& extent) {
  return Bounds(program).of(extent).min < 0 ? greatest(extent, ir::integer(0)) : extent;
}

bool may_reshape(const Program& program, int tensor) {
  const Storage& storage = program.storage(tensor);
  return (storage.place != Place::Parameter || program.merges_parameter_axes) && storage.row_multiple == 1 &&
         !is_packed(program.tensor(tensor).type);
}

FlatAxis::FlatAxis(Program& program, const std::vector<ir::Loop>& loops, size_t kept, int padding)
    : kept_(loops.begin(), loops.begin() + static_cast<ptrdiff_t>(kept)),
      merged_(loops.begin() + static_cast<ptrdiff_t>(kept), loops.end()),
      flat_(loops.back()) {
  for (const ir::Loop& loop : merged_) lengths_.push_back(turns_of(program, loop.extent));
  if (merged_.size() == 1) return;
  if (known_multiple(run(), std::vector<int64_t>(program.sizes.size(), 1)) % padding != 0)
    lengths_.back() = ceil_div(run(), padding) * padding;
  flat_ = program.add_loop(product(lengths_));
}

bool FlatAxis::is_padded() const {
  const ir::Expr& extent = merged_.back().extent;
  return !ir::equal(run(), extent) && !ir::equal(run(), greatest(extent, ir::integer(0)));
}

ir::Expr FlatAxis::is_inside() const {
  return is_padded() ? less(ir::index(merged_.back().index), merged_.back().extent) : ir::boolean(true);
}

ir::Expr FlatAxis::position(size_t first, size_t end, const std::vector<int64_t>& multiples) const {
  constexpr int kWidestRun = 16;
  const auto product_of = [&](size_t from, size_t to) {
    return product({lengths_.begin() + static_cast<ptrdiff_t>(from), lengths_.begin() + static_cast<ptrdiff_t>(to)});
  };
  const auto run_in = [&](const ir::Expr& length) { return std::gcd(known_multiple(length, multiples), kWidestRun); };
  const ir::Expr index = ir::index(flat_.index);
  const ir::Expr length = product_of(first, end);
  if (end < lengths_.size()) {
    const ir::Expr inner = product_of(end, lengths_.size());
    const ir::Expr quotient = index / run_in(inner) / (inner / run_in(inner));
    return first == 0 ? quotient : quotient % length;
  }
  const int run = run_in(length);
  return first == 0 ? index : index / run % (length / run) * run + index % run;
}

ir::Expr FlatAxis::through_view(Program& program, const ir::Expr& read, const std::vector<int64_t>& multiples) const {
  if (!may_reshape(program, read->id)) return read;
  const ir::Tensor tensor = program.tensor(read->id);
  const size_t whole = merged_.size() - (is_padded() ? 1 : 0);
  const auto walks = [&](size_t axis, size_t loop) {
    return axis < tensor.shape.size() && loop < whole && ir::is_index(read->operands[axis], merged_[loop].index) &&
           same_value(tensor.shape[axis], merged_[loop].extent);
  };
  std::vector<ir::Expr> shape;
  std::vector<ir::Expr> at;
  for (size_t axis = 0; axis < tensor.shape.size();) {
    size_t first = 0;
    while (first < whole && !walks(axis, first)) ++first;
    size_t count = 1;
    for (shape.push_back(tensor.shape[axis]); walks(axis + count, first + count); ++count)
      shape.back() = shape.back() * tensor.shape[axis + count];
    at.push_back(count > 1 ? position(first, first + count, multiples) : read->operands[axis]);
    axis += count;
  }
  return shape.size() == tensor.shape.size() ? read : program.read(program.view(read->id, tensor.type, shape), at);
}

ir::Expr FlatAxis::flattened(Program& program, const ir::Expr& root, const std::vector<int64_t>& multiples) const {
  const auto with_view = [&](const ir::Expr& expr) {
    return is_read(expr) ? through_view(program, expr, multiples) : expr;
  };
  return substituted(ir::rewrite(root, with_view), multiples);
}

ir::Expr FlatAxis::substituted(const ir::Expr& root, const std::vector<int64_t>& multiples) const {
  std::map<int, ir::Expr> positions;
  for (size_t i = 0; i < merged_.size(); ++i) positions[merged_[i].index] = position(i, i + 1, multiples);
  return ir::substitute(root, positions);
}

}  // namespace tilewright::schedules
