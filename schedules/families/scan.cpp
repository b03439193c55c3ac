#include "schedules/families/scan.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// Each round of the scan over a block's threads joins this many runs.
constexpr int kRadix = 4;

class Scanner {
 public:
  Scanner(Program& program, const Scan& scan, int threads, int run)
      : program_(program),
        scan_(scan),
        algebra_(scan.algebra),
        threads_(threads),
        run_(run),
        tile_(program.add_loop(ceil_div(scan.length, threads * run))),
        first_(ir::index(tile_.index) * (threads * run)) {}

  // Each tile's link; then, by a scan of those, the value at each tile's end; then the elements.
  Launches launches() {
    Launches all;
    Expr before;
    if (Bounds(program_).most(tile_.extent) > 1) {
      const LinkTensors totals(program_, algebra_, place_of(extents_of(scan_.rows), tile_.extent), Place::Workspace);
      const auto at = [&](const Expr& tile) { return place_of(indices_of(scan_.rows), tile); };
      all.push_back(summarise(totals, at(ir::index(tile_.index))));
      const Scan of_tiles{scan_.rows, tile_.extent, algebra_,
                          [&](const Expr& tile) { return totals.read(program_, at(tile)); },
                          [&](const Expr& tile, const Expr& value) { return Store{totals.offset, at(tile), value}; }};
      all = joined(all, scan_launches(program_, of_tiles, threads_, run_));
      before = totals.read(program_, at(ir::index(tile_.index) - 1)).offset;
    }
    all.push_back(finish(before));
    return all;
  }

 private:
  // Neighbouring threads take neighbouring rows where each has a tile of its own.
  template <typename T>
  std::vector<T> place_of(const std::vector<T>& rows, const T& tile) const {
    return threads_ == 1 ? joined({tile}, rows) : joined(rows, {tile});
  }

  ir::Loop loop(int extent) { return program_.add_loop(ir::integer(extent)); }

  Expr value_of(const Link& link, const Expr& before) const {
    return before ? choose(equals(first_, ir::integer(0)), link.offset, algebra_.apply(link, before)) : link.offset;
  }

  Store guarded_store(const Expr& position, const Expr& value) const {
    Store store = scan_.store(position, value);
    store.guard = less(position, scan_.length);
    return store;
  }

  Launch block_launch(const std::vector<Phase>& phases) {
    const Nest nest{place_of(scan_.rows, tile_), phases};
    const int vector = program_.dense ? 16 / unit_bytes(algebra_.type()) : 1;
    return TiledNest{nest, {.along = 1, .vector = vector, .lanes = threads_, .threads = threads_, .depth = 4}};
  }

  // Leaves, in shared memory, each element's link from the start of its run and each run's from the start of the tile.
  std::pair<LinkTensors, LinkTensors> scan_tile(std::vector<Phase>& phases) {
    const auto shared = [&](int count) { return LinkTensors(program_, algebra_, {ir::integer(count)}, Place::Shared); };
    const LinkTensors elements = shared(threads_ * run_);
    const ir::Loop element = loop(threads_ * run_);
    phases.push_back(
        {.spread = {element},
         .stores = elements.write({ir::index(element.index)}, scan_.link(first_ + ir::index(element.index)))});

    const ir::Loop thread = loop(threads_);
    const ir::Loop step = loop(run_ - 1);
    const Expr own = ir::index(thread.index);
    const Expr at = own * run_ + ir::index(step.index) + 1;
    phases.push_back({.spread = {thread},
                      .serial = {step},
                      .stores = elements.write(
                          {at}, algebra_.then(elements.read(program_, {at - 1}), elements.read(program_, {at})))});

    std::function<Link(const Expr&)> total = [=, this](const Expr& t) {
      return elements.read(program_, {t * run_ + (run_ - 1)});
    };
    std::optional<LinkTensors> runs;
    for (int reach = 1; reach < threads_; reach *= kRadix) {
      Link joined_runs = total(own);
      for (int back = reach; back < std::min(reach * kRadix, threads_); back += reach) {
        joined_runs =
            choose_link(less(own, ir::integer(back)), joined_runs, algebra_.then(total(own - back), joined_runs));
      }
      runs = shared(threads_);
      phases.push_back({.spread = {thread}, .stores = runs->write({own}, joined_runs)});
      total = [this, stored = *runs](const Expr& t) { return stored.read(program_, {t}); };
    }
    return {elements, *runs};
  }

  // The tiles read last are then still in the cache when the next pass starts with them.
  std::vector<Phase> last_tile_first(std::vector<Phase> phases) const {
    const Expr mirrored = tile_.extent - 1 - ir::index(tile_.index);
    for (Phase& phase : phases)
      transform(phase, [&](const Expr& root) { return ir::substitute(root, {{tile_.index, mirrored}}); });
    return phases;
  }

  Launch summarise(const LinkTensors& totals, const std::vector<Expr>& at) {
    std::vector<Phase> phases;
    if (algebra_.commutes()) {
      const ir::Loop element = loop(threads_ * run_);
      const Expr total =
          combine_over(algebra_.combine(), element, scan_.link(first_ + ir::index(element.index)).offset);
      phases.push_back({.stores = {{totals.offset, at, total}}});
      return launch_of(program_, {place_of(scan_.rows, tile_), last_tile_first(phases)});
    }
    if (threads_ > 1) {
      const LinkTensors runs = scan_tile(phases).second;
      phases.push_back({.stores = totals.write(at, runs.read(program_, {ir::integer(threads_ - 1)}))});
      return block_launch(last_tile_first(phases));
    }
    // A phase carries one value, so the scale and the offset take one each.
    const ir::Loop step = loop(run_);
    const Link link = scan_.link(first_ + ir::index(step.index));
    const Expr held = carry(algebra_.type());
    const Link so_far =
        choose_link(equals(ir::index(step.index), ir::integer(0)), link, algebra_.then({held, held}, link));
    for (Store store : totals.write(at, so_far)) {
      store.guard = equals(ir::index(step.index), ir::integer(run_ - 1));
      phases.push_back({.serial = {step}, .stores = {store}, .carried = store.value});
    }
    return launch_of(program_, {place_of(scan_.rows, tile_), phases});
  }

  Launch finish(const Expr& before) {
    if (threads_ == 1) {
      const ir::Loop step = loop(run_);
      const Expr position = first_ + ir::index(step.index);
      const Link link = scan_.link(position);
      const Expr value = choose(equals(ir::index(step.index), ir::integer(0)), value_of(link, before),
                                algebra_.apply(link, carry(algebra_.type())));
      return launch_of(program_, {place_of(scan_.rows, tile_),
                                  {{.serial = {step}, .stores = {guarded_store(position, value)}, .carried = value}}});
    }
    std::vector<Phase> phases;
    const auto [elements, runs] = scan_tile(phases);
    const ir::Loop element = loop(threads_ * run_);
    const Expr at = ir::index(element.index);
    const Link own = elements.read(program_, {at});
    const Expr value = choose(less(at, ir::integer(run_)), value_of(own, before),
                              algebra_.apply(own, value_of(runs.read(program_, {at / run_ - 1}), before)));
    phases.push_back({.spread = {element}, .stores = {guarded_store(first_ + at, value)}});
    return block_launch(phases);
  }

  Program& program_;
  const Scan& scan_;
  const LinkAlgebra& algebra_;
  int threads_;
  int run_;
  ir::Loop tile_;
  Expr first_;
};

}  // namespace

Launches scan_launches(Program& program, const Scan& scan, int threads, int run) {
  return Scanner(program, scan, threads, run).launches();
}

int running_sum(Program& program, int counts, Launches& launches) {
  const Expr length = program.tensor(counts).shape[0];
  const int sums = program.add_temporary("running_sum", ElementType::I32, {length});
  const Scan scan{{},
                  length,
                  LinkAlgebra(ir::Op::Add, ElementType::I64, false, false),
                  [&](const Expr& at) { return Link{ir::integer(1), program.read(counts, {at})}; },
                  [&](const Expr& at, const Expr& value) { return Store{sums, {at}, value}; }};
  launches = joined(launches, program.target.is_host() ? scan_launches(program, scan, 1, 4096)
                                                       : scan_launches(program, scan, 256, 15));
  return sums;
}

}  // namespace tilewright::schedules
