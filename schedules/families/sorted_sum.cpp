#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/families/keyed_sum.h"
#include "schedules/families/radix_sort.h"

namespace tilewright::schedules {

using namespace planning;
using ir::Expr;

GroupTotal sum_by_sorting(Program& program, const KeyedSum& sum, int run, Launches& launches) {
  const Expr count = sum.items.extent;
  const ir::Op combine = sum.combine;
  const int keys = program.add_temporary("key", ElementType::I32, {count});
  launches.push_back(launch_of(program, program.define(keys, {sum.items}, sum.key)));
  const Sorted sorted = radix_sort(program, keys, Bounds(program).most(sum.groups) + 1, launches);

  // Where each group's items start and end; both stay 0 for a group without any.
  const int edges = program.add_temporary("edge", ElementType::I32, {ir::integer(2), sum.groups});
  launches.push_back(fill(program, edges, 0));
  const ir::Loop item = program.add_loop(count);
  const Expr at = ir::index(item.index);
  const auto key_at = [&](const Expr& position) { return program.read(sorted.keys, {position}); };
  const auto is_edge = [&](const Expr& neighbour) {
    return ir::unary(ir::Op::Not, both(in_range({neighbour}, {count}), equals(key_at(neighbour), key_at(at))));
  };
  launches.push_back(
      launch_of(program, {{item},
                          {{.stores = {{edges, {ir::integer(0), key_at(at)}, at, is_edge(at - 1)},
                                       {edges, {ir::integer(1), key_at(at)}, at + 1, is_edge(at + 1)}}}}}));

  // Level 0 is the items. An entry of the next level is the sum of a run, and is computed only within one group.
  std::vector<std::function<Expr(const Expr&)>> levels = {[&program, sum, sorted](const Expr& position) {
    return ir::substitute(sum.term, {{sum.items.index, program.read(sorted.items, {position})}});
  }};
  for (int64_t span = run; span * 2 <= Bounds(program).most(count); span *= run) {
    const ir::Loop entry = program.add_loop(count / span);
    const Expr first = ir::index(entry.index);
    const Expr is_whole = equals(key_at(first * span), key_at(first * span + (span - 1)));
    const ir::Loop within = program.add_loop(choose(is_whole, ir::integer(run), ir::integer(0)));
    // Even groups leave few runs whole; the floor is for skewed ones.
    const Expr covered = greatest(entry.extent * span, ir::integer(1));
    program.typical_extents[within.index] =
        greatest((count - sum.groups * span) * run / covered + 1, ir::integer(run / 4));
    const std::vector<ir::Loop> loops = joined({entry}, sum.columns);
    const int sums = program.add_temporary("run_sum", sum.term->type, extents_of(loops));
    const Expr total = combine_over(combine, within, levels.back()(first * run + ir::index(within.index)));
    launches.push_back(launch_of(program, {loops, {{.stores = {{sums, indices_of(loops), total, is_whole}}}}}));
    levels.emplace_back([&program, sums, columns = sum.columns](const Expr& i) {
      return program.read(sums, joined({i}, indices_of(columns)));
    });
  }

  return
      [&program, edges, levels, run, combine, mean = count / greatest(sum.groups, ir::integer(1))](const Expr& group) {
        Expr entries = mean;
        const auto loop_over = [&](const Expr& length) {
          ir::Loop loop = program.add_loop(least(length, ir::integer(2 * run)));
          program.typical_extents[loop.index] = least(entries, ir::integer(run));
          entries = entries / run;
          return loop;
        };
        Expr first = program.read(edges, {ir::integer(0), group});
        Expr end = program.read(edges, {ir::integer(1), group});
        Expr total;
        const auto add = [&](const Expr& part) { total = total ? ir::binary(combine, total, part) : part; };
        for (size_t level = 0; level + 1 < levels.size(); ++level) {
          // The entries before the first whole run and after the last; the runs between are the next level's.
          const Expr inner_first = least(ceil_div(first, run) * run, end);
          const Expr inner_end = greatest(end / run * run, inner_first);
          const Expr head = inner_first - first;
          const ir::Loop loop = loop_over(head + (end - inner_end));
          const Expr r = ir::index(loop.index);
          add(combine_over(combine, loop, levels[level](choose(less(r, head), first + r, inner_end + (r - head)))));
          first = inner_first / run;
          end = inner_end / run;
        }
        const ir::Loop loop = loop_over(end - first);
        add(combine_over(combine, loop, levels.back()(first + ir::index(loop.index))));
        return total;
      };
}

}  // namespace tilewright::schedules
