#include "tuner/common/work.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "compiler/ir/signature.h"
#include "tuner/common/masks.h"

namespace tilewright::tuner {
namespace {

using ir::Expr;
using ir::Op;

// Goes from the last statement to the first, so that a `let` is counted only as far as it is read.
class Counter {
 public:
  Counter(const ir::Operator& op, const SizePoint& point, bool skips_dead_work)
      : op_(op),
        point_(point),
        skips_dead_work_(skips_dead_work),
        masks_(op, point),
        reads_(op.tensors.size()),
        writes_(op.tensors.size()) {}

  Work total() {
    std::for_each(op_.statements.rbegin(), op_.statements.rend(),
                  [&](const ir::Statement& statement) { count(statement); });
    Work work{.flops = flops_};
    for (int parameter = 0; parameter < ir::parameter_count(op_); ++parameter) {
      const ir::Tensor& tensor = op_.tensors[parameter];
      const double elements = element_count(op_, parameter, point_);
      const double moved = tensor.role == ir::Role::Output
                               ? elements
                               : std::min(elements, reads_[parameter]) + std::min(elements, writes_[parameter]);
      work.bytes += moved * bits_of(tensor.type) / 8;
    }
    return work;
  }

 private:
  // The masks that hold wherever a node is used.
  using Context = std::set<const Mask*>;

  Context with(Context context, Mask mask) {
    if (mask.share < 1) context.insert(&kept_.emplace_back(std::move(mask)));
    return context;
  }

  // The narrowest of those that bear on these indices alone.
  static Mask narrowest(const Context& context, const std::vector<int>& indices) {
    Mask found;
    for (const Mask* mask : context) {
      if (mask->share < found.share && std::ranges::includes(indices, mask->indices)) found = *mask;
    }
    return found;
  }

  double evaluations(const Context& context, const std::vector<int>& indices) const {
    return masks_.combinations(indices) * narrowest(context, indices).share;
  }

  void count(const ir::Statement& statement) {
    std::vector<Expr> roots = statement.indices;
    roots.push_back(statement.value);
    Context context;
    std::vector<int> indices;
    for (const ir::Loop& loop : statement.loops) {
      context = with(context, masks_.open(loop, roots));
      indices.push_back(loop.index);
    }
    if (skips_dead_work_ && statement.kind == ir::Statement::Kind::Define && needed_.contains(statement.target)) {
      Mask mask = needed_[statement.target];
      for (int& axis : mask.indices) axis = indices[axis];
      std::ranges::sort(mask.indices);
      context = with(context, mask);
    }
    std::ranges::sort(indices);
    const double iterations = evaluations(context, indices);
    writes_[statement.target] += iterations;
    if (statement.kind == ir::Statement::Kind::Accumulate) {
      reads_[statement.target] += iterations;
      if (is_float(statement.value->type)) flops_ += iterations;
    }

    contexts_.clear();
    for (const Expr& root : roots) use(root, context);
    std::vector<Expr> nodes;
    ir::for_each_node(roots, [&](const Expr& node) { nodes.push_back(node); });
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const Expr& node) { count(node); });
  }

  void use(const Expr& node, const Context& context) {
    Context& common = contexts_.try_emplace(node.get(), context).first->second;
    std::erase_if(common, [&](const Mask* mask) { return !context.contains(mask); });
  }

  // After all its users.
  void count(const Expr& node) {
    const Context context = contexts_.at(node.get());
    if (ir::is_reduction(node->op)) {
      Context inner = with(context, masks_.open({node->id, node->extent()}, {&node->term(), 1}));
      if (skips_dead_work_) inner = with(inner, masks_.of_terms(node));
      std::vector<int> indices = node->free_indices;
      if (ir::is_ranked(node->op)) {
        // All places share one pass over the terms.
        std::erase_if(indices,
                      [&](int id) { return !uses_index(node->term(), id) && !uses_index(node->extent(), id); });
        use(node->place(), context);
      }
      indices.insert(std::ranges::lower_bound(indices, node->id), node->id);
      if (is_float(node->term()->type)) flops_ += evaluations(inner, indices);
      use(node->extent(), context);
      return use(node->term(), inner);
    }
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const Expr& operand = node->operands[i];
      const bool is_branch = skips_dead_work_ && node->op == Op::Where && i > 0 && !operand->operands.empty();
      use(operand, is_branch ? with(context, masks_.where(node->operands[0], i == 1)) : context);
    }
    if (node->op > Op::Cast && is_float(node->type)) flops_ += evaluations(context, node->free_indices);
    if (node->op == Op::Read) count_read(node, context);
  }

  void count_read(const Expr& read, const Context& context) {
    reads_[read->id] += evaluations(context, read->free_indices);
    Mask mask = narrowest(context, read->free_indices);
    for (int& index : mask.indices) {
      const auto axis = std::ranges::find_if(read->operands, [&](const Expr& at) { return ir::uses_index(at, index); });
      index = static_cast<int>(axis - read->operands.begin());
    }
    if (op_.tensors[read->id].role != ir::Role::Let) return;
    Mask& needed = needed_.try_emplace(read->id, mask).first->second;
    if (mask.share > needed.share) needed = mask;
  }

  const ir::Operator& op_;
  const SizePoint& point_;
  bool skips_dead_work_;
  Masks masks_;
  std::deque<Mask> kept_;
  std::unordered_map<const ir::Node*, Context> contexts_;
  std::map<int, Mask> needed_;  // By tensor, over its axes: the most that any reader takes.
  std::vector<double> reads_;
  std::vector<double> writes_;
  double flops_ = 0;
};

}  // namespace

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

Work work_at(const ir::Operator& op, const SizePoint& point) { return Counter(op, point, false).total(); }

Work live_work_at(const ir::Operator& op, const SizePoint& point) { return Counter(op, point, true).total(); }

}  // namespace tilewright::tuner
