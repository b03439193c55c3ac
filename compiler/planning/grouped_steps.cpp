// Forms the steps of statements over sorted rows, and takes the markers out of them.
#include <algorithm>

#include "compiler/planning/advice.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/merge_axes.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/sorted_rows.h"

namespace tilewright::planning {
namespace {

using ir::Expr;

std::vector<Expr> reads_of(const Nest& nest, int tensor) {
  return nodes_of(nest, [&](const Expr& expr) { return is_read_of(expr, tensor); });
}

void replace_reads(Nest& nest, int tensor, const Expr& value) {
  transform(nest, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) { return is_read_of(expr, tensor) ? value : folded(expr); });
  });
}

std::vector<Expr> accesses_to(const Program& program, const Step& step, int tensor) {
  std::vector<Expr> accesses = accesses_of(program, as_nest(step));
  std::erase_if(accesses, [&](const Expr& access) { return program.owner(access->id) != program.owner(tensor); });
  return accesses;
}

}  // namespace

std::vector<Step> SortedRows::steps(const Totals& totals) {
  drop_unread_values(program_, statements_);
  // As a `for`, such a statement fuses with nothing.
  for (ir::Statement& statement : statements_) {
    if (unsorting_.contains(statement.value)) statement.kind = ir::Statement::Kind::Assign;
  }
  std::vector<Step> steps = group_into_steps(program_, statements_, totals);
  for (size_t i = steps.size(); i-- > 0;) {
    const auto* loop = std::get_if<LoopStep>(&steps[i]);
    if (!loop || !unsorting_.contains(loop->statement.value)) continue;
    if (scatter_from_source(steps, i)) {
      steps.erase(steps.begin() + static_cast<ptrdiff_t>(i));
    } else {
      Nest copy = nest_of(loop->statement);
      merge_loops(program_, copy);
      steps[i] = copy;
    }
  }

  std::vector<Step> finished;
  std::set<const Sort*> done;
  for (const Step& step : steps) {
    const auto sort = std::ranges::find_if(sorts_, [&](const Sort& own) {
      const auto* loop = std::get_if<LoopStep>(&step);
      const int target = loop ? loop->statement.target : -1;
      return target == own.routing.order || target == own.routing.places || target == own.routing.starts;
    });
    if (sort != sorts_.end()) {
      if (done.insert(&*sort).second) finished.emplace_back(sort->routing);
      continue;
    }
    const std::optional<Step> grouped = as_grouped(as_nest(step));
    const bool is_marked = !grouped || std::holds_alternative<GroupedProduct>(*grouped);
    if (is_marked && (!grouped || !std::holds_alternative<Nest>(step))) return {};
    finished.push_back(is_marked ? *grouped : step);
  }
  const auto is_grouped = [](const Step& step) { return std::holds_alternative<GroupedProduct>(step); };
  return std::ranges::any_of(finished, is_grouped) ? finished : std::vector<Step>();
}

std::optional<Step> SortedRows::as_grouped(Nest nest) const {
  const std::vector<Expr> ranges = reads_of(nest, range_marker_);
  std::vector<const Sort*> marked;
  for (const Sort& sort : sorts_) {
    if (!reads_of(nest, sort.marker).empty()) marked.push_back(&sort);
  }
  if (ranges.empty() && marked.empty()) return nest;
  if (ranges.size() + marked.size() > 1) return std::nullopt;

  // Fusion may have brought in a product that has no groups, or turned one round.
  const int marker = marked.empty() ? range_marker_ : marked[0]->marker;
  ir::Loop row;
  for (const Expr& sum : row_reductions(program_, nest)) {
    const auto product = match_contraction(program_, sum, nest.rows);
    if (!product || !ir::reads_tensor(marked.empty() ? product->factor : product->operands[1], marker))
      return std::nullopt;
    row = product->axes[0];
  }
  if (marked.empty()) {
    const auto sort =
        std::ranges::find_if(sorts_, [&](const Sort& own) { return ir::reads_tensor(ranges[0], own.routing.starts); });
    replace_reads(nest, marker, ir::real(1, ElementType::F32));
    return GroupedProduct{nest, sort == sorts_.end() ? std::nullopt : std::optional(sort->routing),
                          ranges[0]->operands[0], ranges[0]->operands[1]};
  }

  Sort sort = *marked[0];
  if (!row.extent || !same_value(row.extent, sort.row.extent)) return std::nullopt;
  sort.row = row;
  return over_groups(std::move(nest), sort);
}

// What follows the product reads the task's group too, and not each row's key.
GroupedProduct SortedRows::over_groups(Nest nest, const Sort& sort) const {
  const Routing& routing = sort.routing;
  const ir::Loop loop = program_.add_loop(routing.groups + routing.extra_groups());
  const Expr group = ir::index(loop.index);
  const Expr key = sort.sorted(routing.key, routing.items);
  const Expr is_wanted = sort.sorted(routing.is_wanted, routing.items);
  Bounds bounds(program_);
  bounds.bind(nest.rows);
  const auto in_wanted_row = [&](const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (ir::is_reduction(expr->op)) return expr;
      return expr->op == ir::Op::Read ? sort.with_group(program_, expr, key, group, bounds) : nullptr;
    });
  };
  const auto in_any_row = [&](const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (ir::is_reduction(expr->op)) return expr;
      if (expr->op != ir::Op::Where || !implies(expr->operands[0], is_wanted)) return nullptr;
      Masks rest = masks_of(expr->operands[0]);
      std::erase_if(rest, [&](const Expr& mask) { return implies(is_wanted, mask); });
      return choose(both(less(group, routing.groups + 1), all_of(rest)), in_wanted_row(expr->operands[1]),
                    expr->operands[2]);
    });
  };
  transform(nest, [&](const Expr& root) { return routing.has_unwanted() ? in_any_row(root) : in_wanted_row(root); });
  replace_reads(nest, sort.marker, group);
  nest.rows.insert(nest.rows.begin(), loop);
  return {nest, routing};
}

bool SortedRows::scatter_from_source(std::vector<Step>& steps, size_t copy) const {
  const ir::Statement& statement = std::get<LoopStep>(steps[copy]).statement;
  const Expr& read = statement.value;
  std::vector<size_t> users;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!accesses_to(program_, steps[i], read->id).empty()) users.push_back(i);
  }
  Nest* source = users.size() == 2 ? std::get_if<Nest>(&steps[users[0]]) : nullptr;
  if (!source) return false;
  std::vector<Store>& stores = source->phases[0].stores;
  const auto store = std::ranges::find(stores, read->id, &Store::tensor);
  if (store == stores.end()) return false;

  const Routing& routing = sort_placing(read->operands[0])->routing;
  const std::vector<Expr> item =
      unflatten(program_.read(routing.order, {store->indices[0]}), extents_of(routing.items));
  std::map<int, Expr> element;
  for (size_t axis = 0; axis < item.size(); ++axis) element[read->operands[0]->operands[axis]->id] = item[axis];
  for (size_t axis = 1; axis < read->operands.size(); ++axis) element[read->operands[axis]->id] = store->indices[axis];
  const Expr place = ir::substitute(program_.read(statement.target, statement.indices), element);
  if (writes(program_, *source, statement.target)) return false;
  for (size_t i = users[0]; i < copy; ++i) {
    for (const Expr& access : accesses_to(program_, steps[i], statement.target)) {
      if (i > users[0] || !ir::equal(access, place)) return false;
    }
  }
  const ElementType type = program_.tensor(read->id).type;
  const bool is_rounded_alike = type == program_.tensor(statement.target).type;
  *store = {statement.target, place->operands, is_rounded_alike ? store->value : ir::cast(type, store->value)};
  return true;
}

}  // namespace tilewright::planning
