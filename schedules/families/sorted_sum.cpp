#include "schedules/families/sorted_sum.h"

#include <bit>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/families/scan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kMaxDigitBits = 9;
// An item's rank is counted within a tile of this many.
constexpr int kTile = 256;

Expr sum_over(Program& program, const Expr& first, const Expr& end, const std::function<Expr(const Expr&)>& term) {
  const ir::Loop loop = program.add_loop("r", end - first);
  return ir::reduce(ir::Op::Sum, loop.index, loop.extent, term(first + ir::index(loop.index)));
}

// For each bucket, how many items lie in it or before it.
int count_items(Program& program, const ir::Loop& items, const Expr& bucket, const Expr& buckets, Launches& launches) {
  const int counts = program.add_temporary("count", ElementType::I32, {buckets});
  launches.push_back(fill(program, counts, 0));
  launches.push_back(launch_of(
      program,
      {{items},
       {{.stores = {
             {.tensor = counts, .indices = {bucket}, .value = ir::integer(1), .mode = Store::Mode::AtomicAdd}}}}}));
  return running_sum(program, counts, launches);
}

struct Sorted {
  int keys;
  int items;
};

// One pass of a radix sort. An item goes after the smaller digits, and after its equals in earlier tiles and in its
// own.
Sorted sort_by_digit(Program& program, const Expr& count, const Sorted& from, int64_t divisor, int digits,
                     Launches& launches) {
  const Expr tiles = ceil_div(count, kTile);
  const ir::Loop item = program.add_loop("item", count);
  const auto digit_of = [&](const Expr& at) { return program.read(from.keys, {at}) / divisor % digits; };
  const int ends = count_items(program, item, digit_of(ir::index(item.index)) * tiles + ir::index(item.index) / kTile,
                               tiles * digits, launches);

  const std::vector<ir::Loop> rows = program.loops_over({tiles, ir::integer(kTile)});
  const Expr first = ir::index(rows[0].index) * kTile;
  const Expr at = first + ir::index(rows[1].index);
  const Expr rank = sum_over(program, first, first + (ir::index(rows[1].index) / 32 + 1) * 32, [&](const Expr& other) {
    return ir::cast(ElementType::I64, both(less(other, at), equals(digit_of(other), digit_of(at))));
  });
  const Expr place = program.read(ends, {digit_of(at) * tiles + ir::index(rows[0].index) - 1}) + rank;
  const Sorted to{program.add_temporary("key", ElementType::I32, {count}),
                  program.add_temporary("item", ElementType::I32, {count})};
  const Nest nest{
      rows,
      {{.stores = {{to.keys, {place}, program.read(from.keys, {at}), less(at, count)},
                   {to.items, {place}, from.items < 0 ? at : program.read(from.items, {at}), less(at, count)}}}}};
  launches.push_back({TiledNest{nest, {.lanes = kTile, .threads = kTile, .depth = 16}}});
  return to;
}

}  // namespace

std::function<Expr(const Expr&)> sum_by_sorting(Program& program, const KeyedSum& sum, int run, Launches& launches) {
  const Expr count = sum.items.extent;
  Sorted sorted{program.add_temporary("key", ElementType::I32, {count}), -1};
  launches.push_back(launch_of(program, program.define(sorted.keys, {sum.items}, sum.key)));
  const int bits = std::max<int>(std::bit_width<uint64_t>(Bounds(program).most(sum.groups)), 1);
  const int digit_bits = ceil_div(bits, ceil_div(bits, kMaxDigitBits));
  for (int low = 0; low < bits; low += digit_bits)
    sorted = sort_by_digit(program, count, sorted, int64_t{1} << low, 1 << digit_bits, launches);

  // Where each group's items start and end; both stay 0 for a group without any.
  const int edges = program.add_temporary("edge", ElementType::I32, {ir::integer(2), sum.groups});
  launches.push_back(fill(program, edges, 0));
  const ir::Loop item = program.add_loop("item", count);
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
    const ir::Loop entry = program.add_loop("run", count / span);
    const Expr first = ir::index(entry.index);
    const Expr is_whole = equals(key_at(first * span), key_at(first * span + (span - 1)));
    const ir::Loop within = program.add_loop("r", choose(is_whole, ir::integer(run), ir::integer(0)));
    const std::vector<ir::Loop> loops = joined({entry}, sum.columns);
    const int sums = program.add_temporary("run_sum", sum.term->type, extents_of(loops));
    launches.push_back(
        launch_of(program, program.define(sums, loops,
                                          ir::reduce(ir::Op::Sum, within.index, within.extent,
                                                     levels.back()(first * run + ir::index(within.index))))));
    levels.emplace_back([&program, sums, columns = sum.columns](const Expr& i) {
      return program.read(sums, joined({i}, indices_of(columns)));
    });
  }

  return [&program, edges, levels, run](const Expr& group) {
    Expr first = program.read(edges, {ir::integer(0), group});
    Expr end = program.read(edges, {ir::integer(1), group});
    Expr total;
    const auto add = [&](const Expr& part) { total = total ? total + part : part; };
    for (size_t level = 0; level + 1 < levels.size(); ++level) {
      // The entries before the first whole run and after the last; the runs between are the next level's.
      const Expr inner_first = least(ceil_div(first, run) * run, end);
      const Expr inner_end = greatest(end / run * run, inner_first);
      const Expr head = inner_first - first;
      const ir::Loop loop = program.add_loop("r", least(head + (end - inner_end), ir::integer(2 * run)));
      const Expr r = ir::index(loop.index);
      add(ir::reduce(ir::Op::Sum, loop.index, loop.extent,
                     levels[level](choose(less(r, head), first + r, inner_end + (r - head)))));
      first = inner_first / run;
      end = inner_end / run;
    }
    const ir::Loop loop = program.add_loop("r", least(end - first, ir::integer(2 * run)));
    add(ir::reduce(ir::Op::Sum, loop.index, loop.extent, levels.back()(first + ir::index(loop.index))));
    return total;
  };
}

}  // namespace tilewright::schedules
