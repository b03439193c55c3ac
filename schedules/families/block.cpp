// A small operator in one block: each statement is a phase, and what later ones read stays in shared memory.
#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/work.h"
#include "schedules/families/families.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr double kMaxSharedBytes = 40 * 1024;
constexpr double kMaxWork = 0x1p18;
constexpr size_t kMaxPhases = 12;

class BlockFamily : public TiledFamily {
 public:
  BlockFamily(const Program& program, const Nest& nest) : TiledFamily("block", program, nest, true) {
    std::erase_if(knobs_, [](const Knob<Tiling>& knob) { return knob.name == "cache"; });
  }

 private:
  // The model knows nothing of lanes within a phase, and a block this small is bound by latency anyway.
  Model model_at(const SizePoint& point) const override {
    double work = 0;
    for (const Phase& phase : nest_.phases) {
      if (!phase.stores.empty()) work += work_of(Bounds(program_, point), phase.spread, phase.stores[0].value);
    }
    return [work, phases = nest_.phases.size()](const Tiling& tiling) {
      const double rounds = work / (tiling.threads * std::sqrt(tiling.vector * tiling.depth));
      // With more warps, their meetings soon cost more than the rounds that they save.
      return 1 + 0.5 * phases + work / 20000 + 0.055 * rounds + 0.28 * std::pow(tiling.threads / 512.0, 2);
    };
  }
};

}  // namespace

std::optional<Nest> as_one_block(Program& program, const ir::Statements& statements) {
  if (program.target.is_host() || statements.size() > kMaxPhases) return std::nullopt;
  Nest nest;
  std::map<int, int> copies;  // In shared memory.
  double work = 0;
  double shared_bytes = 0;
  for (size_t i = 0; i < statements.size(); ++i) {
    const ir::Statement& statement = statements[i];
    if (statement.kind != ir::Statement::Kind::Define || is_ranking(statement)) return std::nullopt;
    // A copy in shared memory has its let's own shape.
    const auto is_view_of_let = [&](const Expr& expr) {
      return expr->op == ir::Op::Read && program.tensor(expr->id).role == ir::Role::Let &&
             program.owner(expr->id) != expr->id;
    };
    if (ir::any_node(statement.value, is_view_of_let)) return std::nullopt;
    work += work_of(Bounds(program), statement.loops, statement.value);
    Store store = store_of(statement);
    store.value = ir::rewrite(store.value, [&](const Expr& expr) {
      return expr->op == ir::Op::Read && copies.contains(expr->id) ? program.read(copies[expr->id], expr->operands)
                                                                   : expr;
    });
    Phase& phase = nest.phases.emplace_back(Phase{.spread = statement.loops});
    const ir::Tensor target = program.tensor(statement.target);
    if (target.role != ir::Role::Let) phase.stores.push_back(store);
    if (std::any_of(statements.begin() + i + 1, statements.end(),
                    [&](const ir::Statement& later) { return ir::reads_tensor(later.value, statement.target); })) {
      store.tensor = copies[statement.target] =
          program.add_temporary(target.name, target.type, target.shape, Place::Shared);
      shared_bytes += Bounds(program).most(target.shape) * unit_bytes(target.type);
      phase.stores.push_back(store);
    }
  }
  const bool fits = work <= kMaxWork && shared_bytes <= kMaxSharedBytes && !shareable_loops(program, nest).empty();
  return fits && has_shared_tensors(program, nest) ? std::optional(nest) : std::nullopt;
}

void add_block(const Program& program, const Nest& nest, Families& families) {
  if (nest.rows.empty()) return families.push_back(std::make_unique<BlockFamily>(program, nest));
  // Each row has a block, and shared tensors, of its own.
  families.push_back(std::make_unique<TiledFamily>("rows", program, nest, true));
}

}  // namespace tilewright::schedules
