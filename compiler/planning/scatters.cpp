#include "compiler/planning/scatters.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/region.h"
#include "compiler/planning/sequential_loop.h"
#include "compiler/planning/siblings.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// Where dropped writes go. It also marks the statement, since the language never makes a cast of -1 to its own type.
Expr nowhere() { return ir::make({.op = Op::Cast, .operands = {ir::integer(-1)}}); }

bool is_plain_assignment(const ir::Statement& statement) {
  return statement.kind == ir::Statement::Kind::Assign && !statement.indices.empty() &&
         !ir::reads_tensor(statement, statement.target);
}

// The loops in which two iterations that write one element may differ. `h * d + c` tells both `h` and `c`.
std::vector<ir::Loop> item_loops(const ir::Statement& statement) {
  std::vector<ir::Loop> items = classify_loops(statement).ordered;
  for (const Expr& position : statement.indices) {
    const std::vector<ir::Loop> used = loops_used(position, statement.loops);
    if (used.size() < 2 || !same_value(position, flatten(indices_of(used), extents_of(used)))) continue;
    std::erase_if(items, [&](const ir::Loop& loop) { return is_loop_of(used, loop.index); });
  }
  return items;
}

// What two iterations must share to write one element. A page and a place in it stand for their slot.
std::vector<Expr> keys_of(const Program& program, const ir::Statement& statement, const std::vector<ir::Loop>& items) {
  std::vector<Expr> keys = statement.indices;
  for (size_t axis = 0; axis < keys.size(); ++axis) {
    const Expr place = keys[axis];
    if (place->op != Op::Mod || !same_value(place->operands[1], program.tensor(statement.target).shape[axis])) continue;
    const Expr page = ir::binary(Op::Div, place->operands[0], place->operands[1]);
    const auto found = std::ranges::find_if(keys, [&](const Expr& key) { return ir::equal(key, page); });
    if (found != keys.end()) *found = keys[axis] = place->operands[0];
  }
  std::vector<Expr> varying;
  for (const Expr& key : keys) {
    if (!loops_used(key, items).empty()) add_distinct(varying, key);
  }
  return varying;
}

// The search runs from the last item down, so that its vectors are aligned alike for every item.
Expr is_last_write(const std::vector<Expr>& keys, const std::vector<ir::Loop>& items, int search) {
  const std::vector<Expr> extents = extents_of(items);
  const Expr last = product(extents) - 1;
  const std::vector<Expr> other = unflatten(last - ir::index(search), extents);
  std::map<int, Expr> of_other;
  for (size_t i = 0; i < items.size(); ++i) of_other[items[i].index] = other[i];
  Expr collides = ir::boolean(true);
  for (const Expr& key : keys) collides = both(collides, equals(ir::substitute(key, of_other), key));
  const Expr none = ir::real(0, ElementType::F32);
  const Expr count = ir::reduce(Op::Sum, search, last - flatten(indices_of(items), extents),
                                ir::where(collides, ir::real(1, ElementType::F32), none));
  return ir::binary(Op::Equal, count, none);
}

// A scatter that could not take in the statistics of its rows leaves them in a small launch, which may join another.
void join_last_two(const Program& program, std::vector<Step>& steps) {
  Nest* first = steps.size() < 2 ? nullptr : std::get_if<Nest>(&steps[steps.size() - 2]);
  const Nest* second = first ? std::get_if<Nest>(&steps.back()) : nullptr;
  if (!second) return;
  std::optional<Nest> shared = with_sibling(program, *first, *second);
  if (!shared) shared = with_sibling(program, *second, *first);
  if (!shared) return;
  *first = std::move(*shared);
  steps.pop_back();
}

}  // namespace

bool may_have_scatters(const ir::Operator& op) { return std::ranges::any_of(op.statements, is_plain_assignment); }

void drop_replaced_writes(Program& program, ir::Statements& statements, int64_t most_items) {
  ir::ExprMap<int> searches;  // By the number of items, so that loops with the same keys share one.
  for (size_t i = 0; i < statements.size(); ++i) {
    ir::Statement& statement = statements[i];
    if (!is_plain_assignment(statement) || starts_at_zero(program, statements, i) ||
        std::ranges::any_of(statement.expressions(), ir::has_reduction) ||
        !std::ranges::all_of(extents_of(statement.loops), ir::is_length)) {
      continue;
    }
    const std::vector<ir::Loop> items = item_loops(statement);
    const double count = Bounds(program).most(extents_of(items));
    if (count > static_cast<double>(most_items)) continue;
    Expr is_kept = ir::boolean(true);
    if (count > 1) {
      const Expr total = product(extents_of(items));
      if (!searches.contains(total)) searches[total] = program.add_loop(total).index;
      program.typical_extents[searches[total]] = total / 2;
      is_kept = is_last_write(keys_of(program, statement, items), items, searches[total]);
    }
    statement.indices[0] = ir::where(is_kept, statement.indices[0], nowhere());
  }
}

std::optional<Store> unordered_store(const ir::Statement& statement) {
  if (statement.kind != ir::Statement::Kind::Assign || statement.indices.empty()) return std::nullopt;
  const Expr& first = statement.indices[0];
  if (first->op != Op::Where || !ir::equal(first->operands[2], nowhere())) return std::nullopt;
  Store store = store_of(statement);
  store.guard = first->operands[0];
  store.indices[0] = first->operands[1];
  return store;
}

bool nest_scatters(Program& program, const ir::Statements& statements, std::vector<Step>& steps) {
  auto gains = std::ranges::count_if(
      statements, [](const ir::Statement& statement) { return unordered_store(statement).has_value(); });
  const std::vector<Step> given = std::exchange(steps, {});
  const auto scatter_at = [&](size_t i) {
    const auto* loop = i < given.size() ? std::get_if<LoopStep>(&given[i]) : nullptr;
    return loop && unordered_store(loop->statement) ? &loop->statement : nullptr;
  };
  for (size_t i = 0; i < given.size(); ++i) {
    if (!scatter_at(i)) {
      steps.push_back(given[i]);
      continue;
    }
    const size_t first = i;
    Region region(program, *scatter_at(i));
    for (; i + 1 - first < kMaxFusedStatements && scatter_at(i + 1); ++i) {
      const std::optional<Region> larger = region.with(*scatter_at(i + 1));
      if (!larger) break;
      region = *larger;
    }
    const Store store = *unordered_store(*scatter_at(first));
    if (i > first || has_reduction(store.guard)) {
      join_last_two(program, steps);
      steps.emplace_back(region.finish([](int) { return true; }));
    } else {
      std::get<LoopStep>(steps.emplace_back(given[i])).statement.indices = store.indices;
      --gains;
    }
  }
  return gains > 0;
}

}  // namespace tilewright::planning
