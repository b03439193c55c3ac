#include "compiler/planning/chain.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/masks.h"
#include "compiler/planning/recurrences.h"
#include "compiler/planning/sequential_loop.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// A warp keeps the states of a row in its registers.
constexpr int64_t kMostStatesOfRow = 1024;
constexpr size_t kMostRecurrencesOfChain = 4;
// A sum this short, such as a window before the scan, is written out term by term.
constexpr int64_t kMostWrittenOutTerms = 8;

bool is_any_reduction(const Expr& expr) { return ir::is_reduction(expr->op); }

Expr term_by_term(const Expr& sum) {
  const int64_t count = constant_of(sum->extent()).value_or(0);
  if (sum->op != Op::Sum || count < 1 || count > kMostWrittenOutTerms) return nullptr;
  const auto term = [&](int64_t i) {
    return ir::rewrite(ir::substitute(sum->term(), {{sum->id, ir::integer(i)}}), folded);
  };
  Expr total = term(0);
  for (int64_t i = 1; i < count; ++i) total = total + term(i);
  return total;
}

std::vector<ir::Loop> loops_of(const Chain& chain) {
  return joined(chain.rows, chain.states ? std::vector{*chain.states, chain.time} : std::vector{chain.time});
}

}  // namespace

Nest as_nest(const Chain& chain) {
  const std::vector<ir::Loop> spread = chain.states ? std::vector{*chain.states} : std::vector<ir::Loop>();
  Nest nest{chain.rows, {{.spread = spread, .serial = {chain.time}, .stores = chain.stores}}};
  for (const Recurrence& recurrence : chain.recurrences)
    nest.phases.push_back({.spread = spread, .serial = {chain.time}, .carried = recurrence.step});
  return nest;
}

bool may_have_chains(const ir::Operator& op) {
  return std::ranges::any_of(op.statements, [](const ir::Statement& statement) {
    const auto is_bounded = [](const ir::Loop& loop) { return !ir::is_size_expr(loop.extent); };
    const auto may_grow = [&](const Expr& expr) {
      if (!is_any_reduction(expr)) return false;
      // A comparison may end the terms, or the end of the tensor.
      const auto spans = [&](const ir::Loop& row) { return same_value(row.extent, expr->extent()); };
      const auto joins_row = [&](const Expr& part) {
        return (part->type == ElementType::I64 || orders_integers(part)) && ir::uses_index(part, expr->id) &&
               std::ranges::any_of(loops_used(part, statement.loops), spans);
      };
      return is_bounded({expr->id, expr->extent()}) || expr->term()->op == Op::Where ||
             ir::any_node(expr->term(), joins_row);
    };
    return statement.kind == ir::Statement::Kind::Define
               ? ir::any_node(statement.value, may_grow)
               : ir::reads_tensor(statement, statement.target) || std::ranges::any_of(statement.loops, is_bounded);
  });
}

std::optional<ChainRegion> ChainRegion::of(Program& program, const ir::Statement& loop, bool from_zero) {
  const std::optional<Course> course = course_of(program, loop);
  if (!course || course->skipped != 0) return std::nullopt;
  ChainRegion region(program);
  region.chain_.rows = course->rows;
  region.chain_.time = course->time;
  return region.add_recurrence(loop, from_zero) ? std::optional(region) : std::nullopt;
}

bool ChainRegion::add_recurrence(const ir::Statement& loop, bool from_zero) {
  if (program_->tensor(loop.target).type == ElementType::Bool) return false;
  const Expr state = program_->read(loop.target, loop.indices);
  const Expr previous = turn_before(state, chain_.time);
  bool is_possible = chain_.recurrences.size() < kMostRecurrencesOfChain;
  const Expr value = ir::rewrite(as_assignment(*program_, loop).value, [&](const Expr& expr) {
    if (!is_read_of(expr, loop.target)) return expr;
    if (same_values(expr->operands, previous->operands)) return previous;
    // Only the first may work in place: no store precedes its loads.
    is_possible = is_possible && same_values(expr->operands, state->operands) && chain_.recurrences.empty();
    return from_zero ? ir::number(0, expr->type) : state;
  });
  const Expr step = taken_in(value, false);
  if (!is_possible || !step || node_count(step) > kMaxInlinedNodes) return false;
  chain_.recurrences.push_back({state, previous, step});
  chain_.stores.push_back({loop.target, loop.indices, state});
  return true;
}

const Store* ChainRegion::source_of(const Expr& read) const {
  if (!is_read(read)) return nullptr;
  const auto found = std::ranges::find(chain_.stores, read->id, &Store::tensor);
  return found == chain_.stores.end() ? nullptr : &*found;
}

// Finds, from its reads of the chain, what the statement's indices stand for. A reduction along a row makes that row's
// elements the states.
bool ChainRegion::match_loops(const ir::Statement& statement, Renaming& renamed) {
  std::vector<ir::Loop> own = statement.loops;
  for_each_node(statement, [&](const Expr& expr) {
    if (is_any_reduction(expr)) own.push_back({expr->id, expr->extent()});
  });
  const std::vector<ir::Loop> loops = loops_of(chain_);
  bool is_consistent = true;
  for_each_node(statement, [&](const Expr& read) {
    const Store* source = source_of(read);
    for (size_t axis = 0; source && axis < read->operands.size(); ++axis) {
      const Expr& position = read->operands[axis];
      if (position->free_indices.empty()) continue;
      const ir::Loop mine = *std::ranges::find(own, position->free_indices[0], &ir::Loop::index);
      const ir::Loop theirs = loops_used(source->indices[axis], loops).at(0);
      const bool is_time = theirs.index == chain_.time.index;
      const bool is_mirrored = is_time && slope(position, mine.index) != slope(source->indices[axis], theirs.index);
      const Expr index = is_mirrored ? theirs.extent - 1 - ir::index(theirs.index) : ir::index(theirs.index);
      is_consistent = is_consistent && same_value(mine.extent, theirs.extent) &&
                      ir::equal(renamed.emplace(mine.index, index).first->second, index);
      if (is_time || is_loop_of(statement.loops, mine.index)) continue;
      if (!chain_.states) chain_.states = theirs;
      is_consistent = is_consistent && chain_.states->index == theirs.index;
    }
  });
  if (chain_.states) {
    std::erase_if(chain_.rows, [&](const ir::Loop& row) { return row.index == chain_.states->index; });
    is_consistent = is_consistent && Bounds(*program_).most(chain_.states->extent) <= kMostStatesOfRow;
  }
  std::set<int> matched;
  for (const ir::Loop& loop : statement.loops) {
    if (!renamed.contains(loop.index) || !matched.insert(renamed[loop.index]->free_indices[0]).second) return false;
  }
  return is_consistent &&
         std::ranges::all_of(chain_.rows, [&](const ir::Loop& row) { return matched.contains(row.index); });
}

Expr ChainRegion::value_of(const Expr& read, bool is_last_turn) const {
  const Store& source = *source_of(read);
  const Expr stored = program_->read(source.tensor, source.indices);
  const Expr value = ir::cast(program_->tensor(source.tensor).type, source.value);
  const ir::Loop& time = chain_.time;
  // What is stored in the last turn is not known before it.
  if (same_values(read->operands, source.indices))
    return is_last_turn || ir::uses_index(stored, time.index) ? value : nullptr;
  if (is_last_turn && same_values(read->operands, ir::substitute(stored, {{time.index, time.extent - 1}})->operands)) {
    return choose(Bounds(*program_).simplify(less(ir::integer(0), time.extent)), value, ir::number(0, read->type));
  }
  const auto recurrence =
      std::ranges::find_if(chain_.recurrences, [&](const Recurrence& one) { return one.state->id == read->id; });
  if (recurrence == chain_.recurrences.end() || !same_values(read->operands, recurrence->previous->operands))
    return nullptr;
  return ir::cast(program_->tensor(source.tensor).type, recurrence->previous);
}

// A reduction over all turns is the last state of one more recurrence.
Expr ChainRegion::total_over_time(const Expr& reduction) {
  const Expr term = taken_in(reduction->term(), false);
  if (!term || chain_.recurrences.size() == kMostRecurrencesOfChain) return nullptr;
  std::vector<ir::Loop> loops = loops_of(chain_);
  if (chain_.states && !ir::uses_index(term, chain_.states->index)) loops.erase(loops.end() - 2);
  const int target = program_->add_temporary("running", reduction->type, extents_of(loops));
  const Expr state = program_->read(target, indices_of(loops));
  chain_.recurrences.push_back(
      {state, turn_before(state, chain_.time),
       running(*program_, reduction, term, target, loops, state->operands, chain_.time).value});
  return choose(Bounds(*program_).simplify(less(ir::integer(0), chain_.time.extent)), state, over_nothing(reduction));
}

Expr ChainRegion::taken_in(const Expr& root, bool is_last_turn) {
  bool is_possible = true;
  const auto or_refused = [&](const Expr& taken, const Expr& expr) {
    is_possible = is_possible && taken;
    return taken ? taken : expr;
  };
  const Expr result = replace_outermost(root, [&](const Expr& expr) -> Expr {
    if (source_of(expr)) return or_refused(value_of(expr, is_last_turn), expr);
    if (!is_any_reduction(expr)) return nullptr;
    if (ir::is_arg_reduction(expr->op) || expr->type == ElementType::Bool) return or_refused(nullptr, expr);
    if (expr->id == chain_.time.index) return or_refused(is_last_turn ? total_over_time(expr) : nullptr, expr);
    const bool is_over_states = chain_.states && expr->id == chain_.states->index;
    const Expr inner = is_over_states ? expr->term() : term_by_term(expr);
    const Expr taken = inner ? taken_in(inner, is_last_turn) : nullptr;
    return or_refused(taken && is_over_states ? ir::with_operands(expr, {expr->extent(), taken}) : taken, expr);
  });
  return is_possible ? result : nullptr;
}

std::optional<ChainRegion> ChainRegion::with(const ir::Statement& next) const {
  const bool is_loop = next.kind != ir::Statement::Kind::Define;
  const std::optional<Course> course = is_loop ? course_of(*program_, next) : std::nullopt;
  const auto touches_target = [&](const Expr& access) {
    return program_->owner(access->id) == program_->owner(next.target);
  };
  if ((is_loop ? !course || course->skipped != 0
               : ir::any_node(next.value, [&](const Expr& expr) { return is_read(expr) && touches_target(expr); })) ||
      std::ranges::any_of(accesses_of(*program_, as_nest(chain_)), touches_target)) {
    return std::nullopt;
  }
  ChainRegion grown = *this;
  Renaming renamed;
  if (!ir::any_node(next.value, [&](const Expr& expr) { return source_of(expr) != nullptr; }) ||
      !grown.match_loops(next, renamed)) {
    return std::nullopt;
  }
  // The threads that share a row's states would each load what one of them overwrites.
  const Recurrence& seed = chain_.recurrences[0];
  if (grown.chain_.states && ir::any_node(seed.step, [&](const Expr& expr) { return ir::equal(expr, seed.state); }))
    return std::nullopt;

  ir::Statement statement = next;
  bool is_captured = false;  // A reduction has come to bind an index that its term had from outside.
  transform(statement, [&](const Expr& root) {
    const Expr rebound = ir::rewrite(root, [&](const Expr& expr) {
      if (!is_any_reduction(expr) || !renamed.contains(expr->id)) return expr;
      ir::Node node = *expr;
      node.id = renamed.at(expr->id)->free_indices[0];
      for (int outer : expr->free_indices)
        is_captured = is_captured || (renamed.contains(outer) && ir::uses_index(renamed.at(outer), node.id));
      node.operands[1] = ir::substitute(expr->term(), {{expr->id, renamed.at(expr->id)}});
      return ir::make(node);
    });
    Renaming outer;
    for (const ir::Loop& loop : next.loops) outer[loop.index] = renamed.at(loop.index);
    return ir::substitute(rebound, outer);
  });
  const auto is_view = [&](const Expr& expr) {
    return is_read(expr) && !source_of(expr) && writes(*program_, as_nest(chain_), expr->id);
  };
  if (is_captured || ir::any_node(statement.value, is_view)) return std::nullopt;
  if (is_loop) {
    const bool keeps_step = is_index(renamed.at(course->time.index), chain_.time.index);
    return keeps_step && grown.add_recurrence(statement, false) ? std::optional(grown) : std::nullopt;
  }
  const auto moves = [&](const Expr& position) { return ir::uses_index(position, chain_.time.index); };
  Store store = store_of(statement);
  store.value = grown.taken_in(store.value, std::ranges::none_of(store.indices, moves));
  if (!store.value || node_count(store.value) > kMaxInlinedNodes) return std::nullopt;
  grown.chain_.stores.push_back(store);
  return grown;
}

Chain ChainRegion::finish(const std::function<bool(int)>& is_needed) const {
  Chain chain = chain_;
  std::erase_if(chain.stores, [&](const Store& store) {
    return program_->tensor(store.tensor).role == ir::Role::Let && !is_needed(store.tensor);
  });
  return chain;
}

}  // namespace tilewright::planning
