// Recurrences that advance together along one axis, and the definitions that follow from them turn by turn.
#pragma once

#include <functional>
#include <optional>

#include "compiler/planning/nest.h"

namespace tilewright::planning {

struct Recurrence {
  ir::Expr state;     // The read of its target that later recurrences and stores use for this turn's value.
  ir::Expr previous;  // Likewise for the turn before, here too. It is 0 in the first turn.
  ir::Expr step;      // The next value, before the target's type rounds or saturates it.
};

struct Chain {
  std::vector<ir::Loop> rows;
  // The states of one row, if reductions run over them. All reductions of a chain do, and they have this index.
  std::optional<ir::Loop> states;
  ir::Loop time;  // Counts the turns, whichever way they run through memory.
  std::vector<Recurrence> recurrences;
  // Those whose indices lack `time` are made in the last turn; also where there is none, and all states are 0.
  std::vector<Store> stores;
};

// Its reads and stores, for whatever only inspects them.
Nest as_nest(const Chain& chain);

// Whether a `for` or a growing reduction of the operator may be a recurrence.
bool may_have_chains(const ir::Operator& op);

class ChainRegion {
 public:
  // Nothing unless the `for` fills its target from the element before. With `from_zero`, nothing has written that yet.
  static std::optional<ChainRegion> of(Program& program, const ir::Statement& loop, bool from_zero);

  // The region with one more statement, where that needs only the states of its own turn and the one before.
  std::optional<ChainRegion> with(const ir::Statement& statement) const;
  // Without the stores of lets that are not needed later.
  Chain finish(const std::function<bool(int tensor)>& is_needed) const;

 private:
  using Renaming = std::map<int, ir::Expr>;

  explicit ChainRegion(Program& program) : program_(&program) {}

  const Store* source_of(const ir::Expr& read) const;
  bool match_loops(const ir::Statement& statement, Renaming& renamed);
  // `root` in the chain's own terms; null where it needs more than the chain holds.
  ir::Expr taken_in(const ir::Expr& root, bool is_last_turn);
  ir::Expr value_of(const ir::Expr& read, bool is_last_turn) const;
  ir::Expr total_over_time(const ir::Expr& reduction);
  bool add_recurrence(const ir::Statement& loop, bool from_zero);

  Program* program_;
  Chain chain_;
};

}  // namespace tilewright::planning
