#include "tuner/common/work.h"

#include <algorithm>
#include <map>

#include "compiler/ir/signature.h"

namespace tilewright::tuner {

double element_count(const ir::Operator& op, int tensor, const SizePoint& point) {
  double elements = 1;
  for (int64_t extent : ir::shape_at(op, tensor, point)) elements *= static_cast<double>(extent);
  return elements;
}

double parameter_bytes(const ir::Operator& op, const SizePoint& point) {
  double bytes = 0;
  for (int parameter = 0; parameter < ir::parameter_count(op); ++parameter) {
    bytes += element_count(op, parameter, point) * bits_of(op.tensors[parameter].type) / 8;
  }
  return bytes;
}

Work work_at(const ir::Operator& op, const SizePoint& point) {
  // A bound that depends on an index, as in a triangle, is taken at half of that index's range.
  std::vector<double> extents(op.index_names.size(), 1);
  const auto set_extent = [&](int index, const ir::Expr& extent) {
    std::map<int, ir::Expr> middles;
    for (int outer : extent->free_indices) middles[outer] = ir::integer(static_cast<int64_t>(extents[outer] / 2));
    const ir::Expr typical = ir::substitute(extent, middles);
    if (ir::is_size_expr(typical)) extents[index] = std::max<double>(0, ir::evaluate_size(op, typical, point));
  };
  const auto evaluations = [&](const ir::Expr& node) {
    double count = 1;
    for (int index : node->free_indices) count *= extents[index];
    return count;
  };

  Work work;
  std::vector<double> reads(op.tensors.size());
  for (const ir::Statement& statement : op.statements) {
    double iterations = 1;
    for (const ir::Loop& loop : statement.loops) {
      set_extent(loop.index, loop.extent);
      iterations *= extents[loop.index];
    }
    if (statement.kind == ir::Statement::Kind::Accumulate && is_float(statement.value->type)) work.flops += iterations;

    std::vector<ir::Expr> nodes;
    const auto collect = [&](const ir::Expr& node) { nodes.push_back(node); };
    for (const ir::Expr& index : statement.indices) ir::for_each_node(index, collect);
    ir::for_each_node(statement.value, collect);
    std::ranges::reverse(nodes);  // Outer reductions first.
    for (const ir::Expr& node : nodes) {
      if (ir::is_reduction(node->op)) set_extent(node->id, node->extent());
    }
    for (const ir::Expr& node : nodes) {
      if (node->op == ir::Op::Read) {
        reads[node->id] += evaluations(node);
      } else if (ir::is_reduction(node->op)) {
        if (is_float(node->term()->type)) work.flops += evaluations(node) * extents[node->id];
      } else if (node->op > ir::Op::Cast && is_float(node->type)) {
        work.flops += evaluations(node);
      }
    }
  }

  for (int parameter = 0; parameter < ir::parameter_count(op); ++parameter) {
    const ir::Tensor& tensor = op.tensors[parameter];
    if (tensor.role == ir::Role::Scalar) continue;
    const double elements = element_count(op, parameter, point);
    const double read = tensor.role == ir::Role::Output ? 0 : std::min(elements, reads[parameter]);
    const double written = is_written(tensor.role) ? elements : 0;
    work.bytes += (read + written) * bits_of(tensor.type) / 8;
  }
  return work;
}

}  // namespace tilewright::tuner
