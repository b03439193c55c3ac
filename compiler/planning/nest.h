// The work of one launch, before any schedule.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

struct Store {
  // AtomicMax orders floats by their bits, so they must not be negative; NaN then beats everything.
  enum class Mode { Set, AtomicAdd, AtomicMax };

  int tensor = 0;
  std::vector<ir::Expr> indices;
  ir::Expr value;
  ir::Expr guard = ir::boolean(true);
  Mode mode = Mode::Set;
};

// One iteration evaluates everything, then makes its stores.
struct Phase {
  std::vector<ir::Loop> spread;  // Independent iterations.
  std::vector<ir::Loop> serial;  // Inside those, in order.
  std::vector<Store> stores;
  ir::Expr carried;  // What `carry()` gives in the next serial iteration.
};

// Rows are independent of each other. Each runs the phases in order, and has its own shared tensors.
struct Nest {
  std::vector<ir::Loop> rows;
  std::vector<Phase> phases;
};

// Undefined in the first iteration.
inline ir::Expr carry(ElementType type) { return ir::scalar(-1, type); }

Store store_of(const ir::Statement& statement);
Nest nest_of(const ir::Statement& definition);

void transform(Phase& phase, const ir::Rewriter& change);
void transform(Nest& nest, const ir::Rewriter& change);
std::vector<ir::Expr> expressions_of(const Phase& phase);
std::vector<ir::Expr> expressions_of(const Nest& nest);
// The distinct nodes that match, operands first.
std::vector<ir::Expr> nodes_of(const Nest& nest, const ir::Predicate& matches);
// The reads, and the stores written as reads.
std::vector<ir::Expr> accesses_of(const Program& program, const Nest& nest);

bool writes(const Program& program, const Nest& nest, int tensor);
bool is_loop_of(const std::vector<ir::Loop>& loops, int index);
// Whether a reduction has one value for a whole row, known before any phase runs.
bool is_row_reduction(const Program& program, const Nest& nest, const ir::Expr& expr);
// Each one after those that it uses.
std::vector<ir::Expr> row_reductions(const Program& program, const Nest& nest);

}  // namespace tilewright::planning
