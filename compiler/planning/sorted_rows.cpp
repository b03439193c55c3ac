#include "compiler/planning/sorted_rows.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kUnusedIndex = 1 << 30;

Expr replaced(const Expr& root, const Expr& from, const Expr& to) {
  return replace_outermost(root, [&](const Expr& expr) { return ir::equal(expr, from) ? to : nullptr; });
}

Expr at(const Expr& root, const std::vector<ir::Loop>& loops, const std::vector<Expr>& indices) {
  std::map<int, Expr> values;
  for (size_t i = 0; i < loops.size(); ++i) values[loops[i].index] = indices[i];
  return ir::substitute(root, values);
}

}  // namespace

bool implies(const Expr& condition, const Expr& other) {
  const Masks known = masks_of(condition);
  return std::ranges::all_of(masks_of(other), [&](const Expr& mask) { return contains(known, mask); });
}

Expr groups_chosen(const Expr& key, const Expr& position, const Expr& extent, Bounds& bounds) {
  if (ir::equal(key, position)) return extent;
  const int64_t stride = slope(replaced(position, key, ir::index(kUnusedIndex)), kUnusedIndex).value_or(0);
  const bool is_flattened = stride > 1 && stride <= plan::kMaxExtent &&
                            bounds.of(key).within(Interval::of_type(ElementType::I32)) &&
                            bounds.of(replaced(position, key, ir::integer(0))).within({0, stride - 1});
  return is_flattened ? ceil_div(extent, stride) : nullptr;
}

Expr Sort::sorted(const Expr& root, const std::vector<ir::Loop>& items) const {
  const Expr own = ir::index(row.index);
  const std::vector<Expr> item = unflatten(ir::read(routing.order, ElementType::I32, {own}), extents_of(items));
  return replaced(at(root, items, item), ir::read(routing.places, ElementType::I32, item), own);
}

Expr Sort::with_group(const Program& program, const Expr& root, const Expr& key, const Expr& group,
                      Bounds& bounds) const {
  return ir::rewrite(root, [&](const Expr& expr) {
    if (expr->op != Op::Read) return expr;
    std::vector<Expr> positions = expr->operands;
    for (size_t axis = 0; axis < positions.size(); ++axis) {
      const Expr groups = groups_chosen(key, positions[axis], program.tensor(expr->id).shape[axis], bounds);
      if (groups && same_value(groups, routing.groups)) positions[axis] = replaced(positions[axis], key, group);
    }
    return ir::with_operands(expr, positions);
  });
}

SortedRows::SortedRows(Program& program)
    : program_(program),
      range_marker_(program.add_temporary("range", ElementType::F32, {ir::integer(0), ir::integer(0)})) {}

const Sort* SortedRows::sort_by(const std::vector<ir::Loop>& items, const Expr& key, const Expr& groups,
                                const Masks& masks, bool is_exact) {
  const std::vector<Expr> shape = extents_of(items);
  for (const Sort& sort : sorts_) {
    const Routing& known = sort.routing;
    if (!sort.is_current || !same_values(extents_of(known.items), shape) || !same_value(known.groups, groups) ||
        !ir::equal(at(key, items, indices_of(known.items)), known.key)) {
      continue;
    }
    const Expr is_wanted = at(all_of(masks), items, indices_of(known.items));
    if (implies(is_wanted, known.is_wanted) && (!is_exact || implies(known.is_wanted, is_wanted))) return &sort;
  }
  Bounds bounds(program_);
  const auto is_length = [&](const Expr& extent) { return ir::is_size_expr(extent) && bounds.of(extent).min >= 0; };
  if (items.empty() || items.size() > plan::kMaxRank || !std::ranges::all_of(joined(shape, {groups}), is_length) ||
      has_reduction(key) || bounds.most(shape) > kMostRoutedRows || bounds.most(groups) > kMostGroups) {
    return nullptr;
  }
  const auto add = [&](const char* name, const std::vector<Expr>& extents) {
    return program_.add_temporary(name, ElementType::I32, extents);
  };
  const Routing routing{items,
                        key,
                        groups,
                        all_of(masks),
                        add("order", {product(shape)}),
                        add("place", shape),
                        add("start", {groups + 3}),
                        add("descents", {})};
  for (const int result : {routing.order, routing.places, routing.starts}) {
    const std::vector<Expr> anywhere(program_.tensor(result).shape.size(), key);
    statements_.push_back(
        {ir::Statement::Kind::Assign, result, items, anywhere, ir::where(routing.is_wanted, key, groups)});
  }
  return &sorts_.emplace_back(Sort{routing, program_.add_loop(product(shape)), add("group", {})});
}

const Sort* SortedRows::sort_placing(const Expr& position) const {
  const auto found =
      std::ranges::find_if(sorts_, [&](const Sort& sort) { return is_read_of(position, sort.routing.places); });
  return found == sorts_.end() ? nullptr : &*found;
}

Expr SortedRows::stored(const std::string& name, const Expr& value, const std::vector<ir::Loop>& loops,
                        ElementType type) {
  std::vector<Expr> by_position;
  by_position.reserve(loops.size());
  for (int i = 0; i < std::ssize(loops); ++i) by_position.push_back(ir::index(kUnusedIndex + i));
  const Expr renamed = at(value, loops, by_position);
  for (const Stored& known : current_) {
    const ir::Tensor& tensor = program_.tensor(known.tensor);
    if (tensor.type == type && ir::equal(known.value, renamed) && same_values(tensor.shape, extents_of(loops)))
      return program_.read(known.tensor, indices_of(loops));
  }
  const int tensor = program_.add_temporary(name, type, extents_of(loops));
  const std::vector<ir::Loop> own = program_.loops_over(extents_of(loops));
  statements_.push_back(program_.define(tensor, own, at(value, loops, indices_of(own))));
  current_.push_back({renamed, tensor});
  stored_.insert(tensor);
  return program_.read(tensor, indices_of(loops));
}

bool SortedRows::reads_stored(const Expr& root) const {
  return ir::any_node(root, [&](const Expr& expr) { return expr->op == Op::Read && stored_.contains(expr->id); });
}

Expr SortedRows::range_marker(const Expr& first, const Expr& length) const {
  return program_.read(range_marker_, {first, length});
}

void SortedRows::append(const ir::Statement& statement, bool unsorts) {
  statements_.push_back(statement);
  if (unsorts) unsorting_.insert(statement.value);
  const auto is_changed = [&](const Expr& root) {
    return ir::any_node(root, [&](const Expr& expr) {
      return expr->op == Op::Read && program_.owner(expr->id) == program_.owner(statement.target);
    });
  };
  for (Sort& sort : sorts_)
    sort.is_current = sort.is_current && !is_changed(sort.routing.key) && !is_changed(sort.routing.is_wanted);
  std::erase_if(current_, [&](const Stored& known) { return is_changed(known.value); });
}

}  // namespace tilewright::planning
