// Sorts rows into groups, by counting: in one launch where one block holds them all, and otherwise in two or three.
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/common/machine.h"
#include "schedules/families/groups.h"
#include "schedules/families/radix_sort.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A block has a count for each chunk and group, two words for each item, and three for each group.
constexpr int kSharedWords = 23 * 1024;
// Each block adds up the counts of so many tiles for itself, to save a launch.
constexpr int kMostTilesAdded = 128;
constexpr int kRun = 32;  // Sums of so many terms are unrolled.

class CountingSort {
 public:
  CountingSort(Program& program, const Routing& routing)
      : program_(program),
        routing_(routing),
        shape_(extents_of(routing.items)),
        count_(product(shape_)),
        groups_(static_cast<int>(Bounds(program).most(routing.groups)) + routing.extra_groups()),
        chunks_(static_cast<int>(
            std::clamp<int64_t>(ceil_div(Bounds(program).most(count_), kRankedChunk), 1,
                                std::min((kSharedWords - 3 * groups_) / (groups_ + 2 * kRankedChunk), 32)))),
        length_(chunks_ * kRankedChunk),
        tile_(program.add_loop(ceil_div(count_, length_))) {}

  Launches launches() {
    const int descents = add_shared("descents", 1);
    TileRanks ranked =
        rank_within_tile(program_, tile_, count_, chunks_, groups_, [&](const Expr& item) { return group_of(item); });
    const ir::Loop once = loop(1);
    const ir::Loop element = loop(length_);
    const Expr own = ir::index(element.index);
    const Expr item = item_at(own);
    const Expr descends = both(in_range({item - 1}, {count_ - 1}), less(ranked.digit(own), group_of(item - 1)));
    std::vector<Phase>& phases = ranked.phases;
    phases.insert(phases.begin(), {.spread = {once}, .stores = {{descents, {ir::index(once.index)}, ir::integer(0)}}});
    phases.push_back({.spread = {element},
                      .stores = {{descents, {ir::integer(0)}, ir::integer(1), descends, Store::Mode::AtomicAdd}}});
    // The descents are counted as one more group.
    const auto count_in_tile = [&](const Expr& group) {
      return choose(less(group, ir::integer(groups_)), ranked.count(group), program_.read(descents, {ir::integer(0)}));
    };
    if (Bounds(program_).most(count_) <= length_) {
      const auto none = [](const Expr&) { return ir::integer(0); };
      return {launch(joined(phases, place(count_in_tile, none, ranked.digit, ranked.rank)))};
    }

    const int ranks = program_.add_temporary("rank", ElementType::I32, {count_});
    const int counts = program_.add_temporary("count", ElementType::I32, {tile_.extent, ir::integer(groups_ + 1)});
    const ir::Loop column = loop(groups_ + 1);
    const Expr at = ir::index(column.index);
    phases.back().stores.push_back({ranks, {item}, ranked.rank(own)});
    phases.push_back({.spread = {column}, .stores = {{counts, {ir::index(tile_.index), at}, count_in_tile(at)}}});
    Launches all = {launch(phases)};
    const int running = Bounds(program_).most(tile_.extent) > kMostTilesAdded ? add_up(counts, all) : -1;
    const auto in_tiles_before = [&](const Expr& end, const Expr& group) {
      if (running >= 0) return program_.read(running, {end - 1, group});
      return sum_below(tile_.extent, end, [&](const Expr& tile) { return program_.read(counts, {tile, group}); });
    };
    all.push_back(launch(place([&](const Expr& group) { return in_tiles_before(tile_.extent, group); },
                               [&](const Expr& group) { return in_tiles_before(ir::index(tile_.index), group); },
                               [&](const Expr& in_tile) { return group_of(item_at(in_tile)); },
                               [&](const Expr& in_tile) { return program_.read(ranks, {item_at(in_tile)}); })));
    return all;
  }

 private:
  ir::Loop loop(int extent) { return program_.add_loop(ir::integer(extent)); }
  Expr item_at(const Expr& in_tile) const { return ir::index(tile_.index) * length_ + in_tile; }

  int add_shared(const std::string& name, int length) {
    return program_.add_temporary(name, ElementType::I32, {ir::integer(length)}, Place::Shared);
  }

  Expr group_of(const Expr& item) const {
    const std::vector<Expr> at = unflatten(item, shape_);
    std::map<int, Expr> indices;
    for (size_t axis = 0; axis < at.size(); ++axis) indices[routing_.items[axis].index] = at[axis];
    const Expr key = ir::substitute(routing_.key, indices);
    return choose(ir::substitute(routing_.is_wanted, indices),
                  choose(less(key, ir::integer(0)), routing_.groups, least(key, routing_.groups)), routing_.groups + 1);
  }

  // Of `most` terms, those before `end`. A loop of fixed length has its loads overlap.
  Expr sum_below(const Expr& most, const Expr& end, const ir::Rewriter& term) {
    const ir::Loop terms = program_.add_loop(most);
    const Expr at = ir::index(terms.index);
    return ir::reduce(ir::Op::Sum, terms.index, most, choose(less(at, end), term(at), ir::integer(0)));
  }

  // The running sums of each group's counts, over the tiles.
  int add_up(int counts, Launches& launches) {
    const std::vector<ir::Loop> loops = program_.loops_over(program_.tensor(counts).shape);
    const int running = program_.add_temporary("count", ElementType::I32, extents_of(loops));
    const std::vector<Expr> at = indices_of(loops);
    const Expr so_far =
        choose(equals(at[0], ir::integer(0)), ir::integer(0), carry(ElementType::I64)) + program_.read(counts, at);
    launches.push_back(
        TiledNest{{{loops[1]}, {{.serial = {loops[0]}, .stores = {{running, at, so_far}}, .carried = so_far}}},
                  {.lanes = 32, .threads = 32, .depth = 32}});
    return running;
  }

  // An item goes after the groups before its own, and after the members of that in earlier tiles and in this one.
  std::vector<Phase> place(const ir::Rewriter& in_all, const ir::Rewriter& in_earlier_tiles,
                           const ir::Rewriter& group_at, const ir::Rewriter& rank_at) {
    const int runs = static_cast<int>(ceil_div(groups_ + 1, kRun));
    const int totals = add_shared("total", groups_ + 1);
    const int earlier = add_shared("earlier", groups_ + 1);
    const int run_totals = add_shared("run_total", runs);
    const int firsts = add_shared("first", groups_ + 1);
    const auto read = [&](int tensor, const Expr& at) { return program_.read(tensor, {at}); };
    const auto in_run = [&](const Expr& run, const Expr& end) {
      return sum_below(ir::integer(kRun), end, [&](const Expr& at) { return read(totals, run * kRun + at); });
    };
    const ir::Loop column = loop(groups_ + 1);
    const ir::Loop run = loop(runs);
    const ir::Loop element = loop(length_);
    const Expr group = ir::index(column.index);
    const Expr own = ir::index(element.index);
    const Expr start = in_run(group / kRun, group % kRun) +
                       sum_below(run.extent, group / kRun, [&](const Expr& at) { return read(run_totals, at); });
    const Expr is_first_tile = equals(ir::index(tile_.index), ir::integer(0));
    const Expr item = item_at(own);
    const Expr row = read(firsts, group_at(own)) + rank_at(own);
    return {
        {.spread = {column}, .stores = {{totals, {group}, in_all(group)}, {earlier, {group}, in_earlier_tiles(group)}}},
        {.spread = {run},
         .stores = {{run_totals, {ir::index(run.index)}, in_run(ir::index(run.index), ir::integer(kRun))}}},
        {.spread = {column},
         .stores =
             {{firsts, {group}, start + read(earlier, group)},
              {routing_.starts, {group}, start, is_first_tile},
              {routing_.descents, {}, read(totals, group), both(is_first_tile, equals(group, ir::integer(groups_)))}}},
        {.spread = {element},
         .stores = {{routing_.order, {row}, item, less(item, count_)},
                    {routing_.places, unflatten(item, shape_), row, less(item, count_)}}}};
  }

  // One block runs even without items, since the groups' starts are read.
  Launch launch(const std::vector<Phase>& phases) const {
    const int threads = length_ > 512 ? 1024 : 512;
    return TiledNest{{{{tile_.index, greatest(tile_.extent, ir::integer(1))}}, phases},
                     {.along = 1, .lanes = threads, .threads = threads, .depth = 4}};
  }

  Program& program_;
  const Routing& routing_;
  std::vector<Expr> shape_;
  Expr count_;
  int groups_;  // At most, with the extra ones.
  int chunks_;
  int length_;  // Of a tile.
  ir::Loop tile_;
};

struct NoKnobs {};

class RoutingFamily : public FamilyOf<NoKnobs> {
 public:
  RoutingFamily(const Program& program, Routing routing) : FamilyOf("routing", program), routing_(std::move(routing)) {}

 private:
  // Its phases wait for one another, and for little else.
  Model model_at(const SizePoint& point) const override {
    constexpr double kLaunchesOfLatency = 3;
    constexpr double kItemsPerMicrosecond = 1e4;
    Program scratch = program_;
    const auto count = static_cast<double>(launches({}, scratch).size());
    const double time = count * kLaunchesOfLatency * Machine(program_.target).launch +
                        Bounds(program_, point).most(extents_of(routing_.items)) / kItemsPerMicrosecond;
    return [time](const NoKnobs&) { return time; };
  }

  Launches launches(const NoKnobs&, Program& program) const override {
    return CountingSort(program, routing_).launches();
  }

  Routing routing_;
};

}  // namespace

void add_routing(const Program& program, const Routing& routing, Families& families) {
  families.push_back(std::make_unique<RoutingFamily>(program, routing));
}

}  // namespace tilewright::schedules
