#include "compiler/model/excerpt.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"

namespace tilewright::model {
namespace {

using ir::Expr;
using ir::Op;
using ir::Role;

std::string label_of(const Draft& draft, const Flow& flow, const std::vector<int>& group) {
  const char* label = "pointwise";
  bool has_product = false;
  for (int i : group) {
    const std::optional<Product>& product = flow.products[i];
    const bool reduces = has_reduction(draft.statements[i].value);
    if (has_product && reduces && (!product || !flow.has_weights(*product))) return "sweep";
    if (!has_product && reduces) label = !product ? "reduction" : product->depth.size() > 1 ? "convolution" : "product";
    has_product = has_product || product;
  }
  return flow.constants[draft.statements[group[0]].target] ? "prepare" : label;
}

Expr renumbered(const Expr& root, const std::function<int(const Expr&)>& id_of) {
  return ir::rewrite(root, [&](const Expr& expr) {
    if (expr->op != Op::Read && expr->op != Op::Scalar && expr->op != Op::Size) return expr;
    ir::Node node = *expr;
    node.id = id_of(expr);
    return ir::make(std::move(node));
  });
}

class Excerptor {
 public:
  Excerptor(const Draft& draft, const Flow& flow, const std::vector<int>& group)
      : draft_(draft), flow_(flow), group_(group) {
    for (int i : group) written_.insert(draft.statements[i].target);
  }

  Excerpt run() {
    op().name = label_of(draft_, flow_, group_);
    for (int i : group_) {
      ir::Statement statement = draft_.statements[i];
      transform(statement, [&](const Expr& root) { return ir::rewrite(root, [&](const Expr& e) { return own(e); }); });
      statement.target = tensor_for(statement.target, draft_.tensor(statement.target).shape);
      op().statements.push_back(std::move(statement));
    }
    align_rows(draft_, excerpt_);
    declare_sizes();
    number();
    return std::move(excerpt_);
  }

 private:
  ir::Operator& op() { return excerpt_.op; }
  bool is_member(int statement) const { return std::ranges::binary_search(group_, statement); }

  Role role_of(int tensor) const {
    const Role role = draft_.tensor(tensor).role;
    if (role == Role::Scalar || role == Role::Const) return role;
    if (!written_.contains(tensor)) return flow_.constants[tensor] ? Role::Const : Role::Input;
    // A let that is written twice is a parameter even here, since only those have a declared type.
    if (flow_.is_value(tensor) && std::ranges::all_of(flow_.readers[tensor], [&](int i) { return is_member(i); }))
      return Role::Let;
    // Stores that fill a let between them need no zeros first.
    const int first = flow_.first_writes[tensor];
    const bool is_filled = role == Role::Let && draft_.statements[first].kind != ir::Statement::Kind::Define;
    return role != Role::InOut && !is_filled && is_member(first) ? Role::Output : Role::InOut;
  }

  int tensor_for(int tensor, const std::vector<Expr>& shape) {
    for (int id = 0; id < std::ssize(op().tensors); ++id) {
      if (excerpt_.tensors[id] == tensor && std::ranges::equal(op().tensors[id].shape, shape, ir::equal)) return id;
    }
    excerpt_.tensors.push_back(tensor);
    return op().add_tensor({"", role_of(tensor), draft_.tensor(tensor).type, shape});
  }

  // A let from another piece that is read as `t[r / 64, r % 64]` is passed with those axes as one.
  Expr own(const Expr& expr) {
    if (expr->op != Op::Read && expr->op != Op::Scalar) return expr;
    ir::Node node = *expr;
    const ir::Tensor& tensor = draft_.tensor(expr->id);
    std::vector<Expr> shape = tensor.shape;
    std::vector<Expr>& at = node.operands;
    const bool is_free = tensor.role == Role::Let && !written_.contains(expr->id) && !is_packed(tensor.type) &&
                         draft_.elements(expr->id) <= plan::kMaxExtent;
    for (size_t axis = 1; is_free && axis < at.size();) {
      const Expr whole = joined_index(at[axis - 1], at[axis], shape[axis]);
      if (!whole) {
        ++axis;
        continue;
      }
      at[axis - 1] = whole;
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      at.erase(at.begin() + axis);
      shape.erase(shape.begin() + axis);
    }
    node.id = tensor_for(expr->id, shape);
    return ir::make(std::move(node));
  }

  // Only a parameter's shape declares a size, so one that none shows brings in a tensor of the model that nothing
  // reads.
  void declare_sizes() {
    std::vector<int> used;
    const ir::Visitor collect = [&](const Expr& expr) {
      if (expr->op == Op::Size) used.push_back(expr->id);
    };
    for (const ir::Statement& statement : op().statements) for_each_node(statement, collect);
    for (int size : used) {
      const auto shows = [&](const ir::Tensor& tensor) {
        return tensor.role != Role::Let &&
               ir::any_node(tensor.shape, [&](const Expr& expr) { return expr->op == Op::Size && expr->id == size; });
      };
      if (std::ranges::any_of(op().tensors, shows)) continue;
      const std::vector<ir::Tensor>& all = draft_.program.source().tensors;
      const auto carrier = static_cast<int>(std::ranges::find_if(all, shows) - all.begin());
      std::vector<Expr> shape = draft_.tensor(carrier).shape;
      // Folding may have dropped it, as from `0 * n`.
      if (!shows(draft_.tensor(carrier))) shape = all[carrier].shape;
      tensor_for(carrier, shape);
    }
  }

  // Inputs, outputs and lets, each in the order of their first use.
  void number() {
    const auto rank = [&](int id) {
      const Role role = op().tensors[id].role;
      return std::pair(role == Role::Let ? 2 : role == Role::Output ? 1 : 0, id);
    };
    std::vector<int> order(op().tensors.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, rank);
    const auto place_in = [](std::vector<int>& list, int item) {
      if (std::ranges::count(list, item) == 0) list.push_back(item);
      return static_cast<int>(std::ranges::find(list, item) - list.begin());
    };
    const auto in_order = [&](const Expr& root) {
      return renumbered(
          root, [&](const Expr& expr) { return place_in(expr->op == Op::Size ? excerpt_.sizes : order, expr->id); });
    };

    std::vector<ir::Tensor> tensors;
    std::vector<int> origins;
    std::map<char, int> counts;
    for (int id : order) {
      ir::Tensor& tensor = tensors.emplace_back(op().tensors[id]);
      const char letter = "xwzyat"[static_cast<int>(tensor.role)];
      tensor.name = fmt::format("{}{}", letter, counts[letter]++);
      for (Expr& extent : tensor.shape) extent = in_order(extent);
      origins.push_back(excerpt_.tensors[id]);
    }
    for (ir::Statement& statement : op().statements) {
      transform(statement, in_order);
      statement.target = place_in(order, statement.target);
    }
    for (size_t size = 0; size < excerpt_.sizes.size(); ++size) op().sizes.push_back(fmt::format("n{}", size));
    op().tensors = std::move(tensors);
    excerpt_.tensors = std::move(origins);
  }

  const Draft& draft_;
  const Flow& flow_;
  const std::vector<int>& group_;
  std::set<int> written_;
  Excerpt excerpt_;
};

}  // namespace

Excerpt excerpt_of(const Draft& draft, const Flow& flow, const std::vector<int>& group) {
  return Excerptor(draft, flow, group).run();
}

}  // namespace tilewright::model
