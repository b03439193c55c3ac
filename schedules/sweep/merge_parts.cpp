#include <utility>

#include "compiler/planning/algebra.h"
#include "schedules/sweep/sweep.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;
using ir::Op;

std::vector<TiledNest> merge_parts_in_workspace(Program& program, TiledSweep& work) {
  Sweep& sweep = work.sweep;
  const std::vector<ir::Loop> rows = joined(work.batches, {work.row});
  const std::vector<Phase> phases = std::exchange(sweep.nest.phases, {{}});
  const auto over_parts = [&](Op op, const Expr& term) {
    return ir::reduce(op, work.part.index, work.part.extent, term);
  };
  // Stores a part's value, and gives the read of it.
  const auto partial = [&](const Expr& name, const std::vector<ir::Loop>& column) {
    const std::vector<ir::Loop> own = joined({work.row, work.part}, column);
    const std::vector<Expr> batches = extents_of(work.batches);
    const std::vector<Expr> at = joined({flatten(indices_of(work.batches), batches)}, indices_of(own));
    const int tensor = program.add_temporary("partial", is_float(name->type) ? ElementType::F32 : ElementType::I32,
                                             joined({product(batches)}, extents_of(own)));
    (column.empty() ? sweep.nest.phases[0] : sweep.nest.phases.emplace_back(Phase{column}))
        .stores.push_back({tensor, at, name});
    return program.read(tensor, at);
  };

  ir::ExprMap<Expr> merged;
  std::map<int, Expr> fades;  // By peak: what takes a part's sums to the common shift.
  for (int i = 0, count = static_cast<int>(sweep.totals.size()); i < count; ++i) {
    const Total total = sweep.totals[i];
    const Expr own = partial(total.name, total.operand ? std::vector{total.column} : std::vector<ir::Loop>{});
    if (ir::is_arg_reduction(total.op)) {
      const Expr best =
          program.read(program.add_temporary("total", ElementType::F32, extents_of(rows)), indices_of(rows));
      sweep.totals.push_back({total.op == Op::ArgMax ? Op::MaxOver : Op::MinOver, best, total.term});
      merged[total.name] = ir::substitute(own, {{work.part.index, over_parts(total.op, partial(best, {}))}});
    } else {
      merged[total.name] = over_parts(total.op, total.peak < 0 ? own : own * fades.at(total.peak));
    }
    if (!total.shift) continue;
    const Expr shift = partial(total.shift, {});
    const ir::Loop other = program.add_loop(work.part.extent);
    merged[total.shift] = ir::reduce(Op::MaxOver, other.index, other.extent,
                                     ir::substitute(shift, {{work.part.index, ir::index(other.index)}}));
    fades[i] = ir::unary(Op::Exp, (shift - merged[total.shift]) * ir::real(total.rate, ElementType::F32));
  }
  std::erase_if(sweep.nest.phases, [](const Phase& phase) { return phase.stores.empty(); });

  std::vector<TiledNest> launches;
  for (const Phase& phase : phases) {
    Nest nest{joined(rows, phase.spread), {{.stores = phase.stores}}};
    transform(nest, [&](const Expr& root) {
      return ir::replace_outermost(root, [&](const Expr& e) { return merged.contains(e) ? merged[e] : nullptr; });
    });
    launches.push_back(launch_of(program, nest));
  }
  return launches;
}

}  // namespace tilewright::schedules
