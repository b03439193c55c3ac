#include "compiler/planning/reshape.h"

#include <algorithm>
#include <cmath>

#include "compiler/planning/layout.h"

namespace tilewright::planning {
namespace {

// A product of extents, whatever their order.
struct Count {
  double constant = 1;
  std::vector<ir::Expr> factors;

  void multiply(const ir::Expr& extent) {
    if (extent->op == ir::Op::Mul) {
      for (const ir::Expr& operand : extent->operands) multiply(operand);
    } else if (extent->op == ir::Op::Integer) {
      constant *= static_cast<double>(extent->integer);
    } else {
      factors.push_back(extent);
    }
  }

  bool divides(const Count& other) const {
    return std::fmod(other.constant, constant) == 0 && std::ranges::all_of(factors, [&](const ir::Expr& factor) {
             const auto is_same = [&](const ir::Expr& expr) { return ir::equal(expr, factor); };
             return std::ranges::count_if(factors, is_same) <= std::ranges::count_if(other.factors, is_same);
           });
  }
};

}  // namespace

std::vector<AxisGroup> axis_groups(const Program& program, int tensor) {
  const std::vector<ir::Expr> view = unit_shape(program, tensor);
  const std::vector<ir::Expr> owner = unit_shape(program, program.owner(tensor));
  std::vector<AxisGroup> groups;
  for (size_t i = 0, j = 0; i < view.size() && j < owner.size();) {
    AxisGroup& group = groups.emplace_back(AxisGroup{{i, i}, {j, j}});
    Count in_view;
    Count in_owner;
    in_view.multiply(view[i++]);
    in_owner.multiply(owner[j++]);
    while (i < view.size() && j < owner.size() && !(in_view.divides(in_owner) && in_owner.divides(in_view))) {
      in_view.divides(in_owner) ? in_view.multiply(view[i++]) : in_owner.multiply(owner[j++]);
    }
    if (i == view.size() || j == owner.size()) {
      i = view.size();
      j = owner.size();
    }
    group.view.last = i - 1;
    group.owner.last = j - 1;
  }
  return groups;
}

ir::Expr merged_row_length(const Program& program, int tensor) {
  if (!program.is_strided(tensor)) return nullptr;
  const std::vector<AxisGroup> groups = axis_groups(program, tensor);
  return !groups.empty() && groups.back().merges() ? unit_shape(program, program.owner(tensor)).back() : nullptr;
}

}  // namespace tilewright::planning
