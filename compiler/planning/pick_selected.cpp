// What is written for all groups, and then used only for those that keys select, is computed only for those.
#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/group_products.h"
#include "compiler/planning/normalize.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

bool is_key(const Expr& root) {
  return !has_reduction(root) && ir::any_node(root, [](const Expr& expr) { return expr->op == Op::Read; });
}

// The only term of the sum over `loop` that its condition lets through, also from within further sums; or null.
Expr selected_term(const ir::Loop& loop, const Expr& term) {
  if (term->op == Op::Sum && !ir::uses_index(term->extent(), loop.index)) {
    const Expr inner = selected_term(loop, term->term());
    return inner ? ir::with_operands(term, {term->extent(), inner}) : nullptr;
  }
  if (term->op != Op::Where || term->operands[0]->op != Op::Equal || !is_number(term->operands[2], 0)) return nullptr;
  for (int side = 0; side < 2; ++side) {
    const Expr& key = term->operands[0]->operands[side];
    if (!is_index(term->operands[0]->operands[1 - side], loop.index) || ir::uses_index(key, loop.index) || !is_key(key))
      continue;
    return choose(in_range({key}, {loop.extent}), ir::substitute(term->operands[1], {{loop.index, key}}),
                  term->operands[2]);
  }
  return nullptr;
}

// The loops of `reader`, and of its reductions, that `key` uses.
std::vector<ir::Loop> items_of(const Expr& key, const ir::Statement& reader) {
  std::vector<ir::Loop> loops = reader.loops;
  for_each_node(reader, [&](const Expr& expr) {
    if (ir::is_reduction(expr->op) && !is_loop_of(loops, expr->id)) loops.push_back({expr->id, expr->extent()});
  });
  return loops_used(key, loops);
}

// Where `reader` takes a let only as `all[i, ids[i, r], j]`, it is defined over `i`, `r` and `j` instead.
bool narrow_along(Program& program, ir::Statement& let, size_t keyed, ir::Statement& reader) {
  const std::vector<Expr> reads = reads_of(reader, let.target);
  const Expr key = reads[0]->operands[keyed];
  const std::vector<ir::Loop> items = items_of(key, reader);
  if (!is_key(key) || !std::ranges::all_of(extents_of(items), ir::is_size_expr)) return false;
  std::vector<ir::Loop> loops = program.loops_over(extents_of(items));
  std::map<int, Expr> renamed;
  for (size_t i = 0; i < items.size(); ++i) renamed[items[i].index] = ir::index(loops[i].index);
  std::map<int, Expr> element;
  std::vector<size_t> kept;
  for (size_t axis = 0; axis < let.loops.size(); ++axis) {
    const Expr& position = reads[0]->operands[axis];
    const bool is_item = position->op == Op::Index && renamed.contains(position->id) &&
                         same_value(loops_used(position, items)[0].extent, let.loops[axis].extent);
    if (axis != keyed && !is_item) {
      kept.push_back(axis);
      loops.push_back(let.loops[axis]);
      continue;
    }
    if (std::ranges::any_of(reads, [&](const Expr& read) { return !ir::equal(read->operands[axis], position); }))
      return false;
    element[let.loops[axis].index] = ir::substitute(position, renamed);
  }
  Bounds bounds(program);
  const ir::Tensor all = program.tensor(let.target);
  if (loops.size() > plan::kMaxRank || bounds.most(extents_of(loops)) >= bounds.most(all.shape)) return false;

  const int picked = program.add_temporary(all.name, all.type, extents_of(loops));
  transform(reader, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (!is_read_of(expr, let.target)) return expr;
      std::vector<Expr> at = indices_of(items);
      for (const size_t axis : kept) at.push_back(expr->operands[axis]);
      return program.read(picked, at);
    });
  });
  const Expr is_chosen = in_range({element.at(let.loops[keyed].index)}, {all.shape[keyed]});
  let = program.define(picked, loops,
                       choose(is_chosen, ir::substitute(let.value, element), ir::number(0, let.value->type)));
  return true;
}

void narrow_to_its_reader(Program& program, ir::Statements& statements, size_t position) {
  ir::Statement& let = statements[position];
  const int tensor = let.target;
  if (let.kind != ir::Statement::Kind::Define || program.tensor(tensor).role != ir::Role::Let ||
      !has_reduction(let.value)) {
    return;
  }
  std::vector<ir::Statement*> readers;
  std::set<int> written = {tensor};
  for (size_t i = position + 1; i < statements.size(); ++i) {
    if (statements[i].target == tensor) return;
    if (ir::reads_tensor(statements[i], tensor)) readers.push_back(&statements[i]);
    written.insert(program.owner(statements[i].target));
  }
  if (readers.size() != 1) return;
  const auto is_later = [&](const Expr& expr) {
    return expr->op == Op::Read && written.contains(program.owner(expr->id));
  };
  const Expr read = reads_of(*readers[0], tensor)[0];
  for (size_t axis = 0; axis < let.loops.size(); ++axis) {
    if (!ir::any_node(read->operands[axis], is_later) && narrow_along(program, let, axis, *readers[0])) return;
  }
}

}  // namespace

void pick_selected(Program& program, ir::Statements& statements) {
  for (size_t i = statements.size(); i-- > 0;) {
    statements[i].value = ir::rewrite(statements[i].value, [](const Expr& expr) {
      const Expr picked = expr->op == Op::Sum ? selected_term({expr->id, expr->extent()}, expr->term()) : nullptr;
      return picked ? picked : expr;
    });
    narrow_to_its_reader(program, statements, i);
  }
}

}  // namespace tilewright::planning
