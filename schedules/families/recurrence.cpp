// Affine recurrences. `scan` serves those that read the previous element; `jump` serves any source, by pointer
// jumping: each round joins an element's link with those of its ancestors, until none has one left.
#include <algorithm>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/sequential_loop.h"
#include "schedules/families/affine_recurrence.h"
#include "schedules/families/families.h"
#include "schedules/families/relay.h"
#include "schedules/families/scan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr int kMaxSharedRowBytes = 96 * 1024;

struct RecurrenceSettings {
  int threads = 1;
  int run = 1;
  int radix = 2;
};

class RecurrenceFamily : public FamilyOf<RecurrenceSettings> {
 protected:
  RecurrenceFamily(const std::string& name, const Program& program, LoopStep step, AffineRecurrence recurrence)
      : FamilyOf(name, program),
        step_(std::move(step)),
        recurrence_(std::move(recurrence)),
        length_(Bounds(program).most(recurrence_.loop.extent)) {}

  ElementType type() const { return recurrence_.link.offset->type; }
  Expr at(const Expr& expr, const Expr& iteration) const {
    return ir::substitute(expr, {{recurrence_.loop.index, iteration}});
  }

  Store result(const Expr& iteration, const Expr& value) const {
    Store store{step_.statement.target, step_.statement.indices, value};
    for (Expr& position : store.indices) position = at(position, iteration);
    return store;
  }

  // An iteration's value where its source is not written before it.
  Expr standalone(const LinkAlgebra& algebra) const {
    return choose(recurrence_.uses_source, algebra.apply(recurrence_.link, recurrence_.source_before),
                  recurrence_.link.offset);
  }

  Launches zeroing(Program& program) const {
    if (!step_.starts_at_zero || covers_target(program, step_.statement)) return {};
    return {fill(program, step_.statement.target, 0)};
  }

  LoopStep step_;
  AffineRecurrence recurrence_;
  int64_t length_;
};

class ScanFamily : public RecurrenceFamily {
 public:
  ScanFamily(const Program& program, const LoopStep& step, const AffineRecurrence& recurrence)
      : RecurrenceFamily("scan", program, step, recurrence) {
    // Odd runs keep a warp's threads in different banks of shared memory.
    knobs_ = {{"threads", &RecurrenceSettings::threads,
               program.target.is_host() ? std::vector{1} : std::vector{1, 32, 64, 128, 256, 512}},
              {"run", &RecurrenceSettings::run, {5, 9, 17, 33, 64, 256, 4096}}};
  }

 private:
  const char* object_to(const RecurrenceSettings& settings) const override {
    if ((settings.threads == 1) != (settings.run % 2 == 0))
      return "threads=1 takes an even run, and a block an odd one";
    if (settings.threads * (settings.run + 5) * 2 * unit_bytes(type()) > kMaxSharedRowBytes)
      return "the tile does not fit shared memory";
    const bool is_smallest = settings.threads == 1 ? settings.run == 64 : settings.threads * settings.run == 32 * 5;
    return settings.threads * settings.run > 2 * length_ && !is_smallest ? "the tile is longer than the recurrence"
                                                                         : nullptr;
  }

  Launches launches(const RecurrenceSettings& settings, Program& program) const override {
    Bounds later(program);
    later.bind(recurrence_.loop.index, {1, plan::kMaxExtent});
    const Links links = links_of(
        {later.simplify(recurrence_.uses_source), recurrence_.link.scale, recurrence_.link.offset, recurrence_.adds},
        recurrence_.combine);
    const Expr first = at(standalone(LinkAlgebra(recurrence_.combine, type(), true, false)), ir::integer(0));
    const Scan scan{recurrence_.rows, recurrence_.loop.extent, links.algebra,
                    [&](const Expr& i) {
                      return Link{at(links.link.scale, i),
                                  choose(equals(i, ir::integer(0)), first, at(links.link.offset, i))};
                    },
                    [&](const Expr& i, const Expr& value) { return result(i, value); }};
    return joined(zeroing(program), scan_launches(program, scan, settings.threads, settings.run));
  }
};

class JumpFamily : public RecurrenceFamily {
 public:
  JumpFamily(const Program& program, const LoopStep& step, const AffineRecurrence& recurrence)
      : RecurrenceFamily("jump", program, step, recurrence) {
    // With threads=1 each round is a launch; otherwise a block keeps a whole row in shared memory.
    knobs_ = {{"threads", &RecurrenceSettings::threads,
               program.target.is_host() ? std::vector{1} : std::vector{1, 128, 256, 512, 1024}},
              {"radix", &RecurrenceSettings::radix, {2, 3, 4}}};
  }

 private:
  // An element's link from its parent. `parent` is that iteration plus one, and 0 where the offset is the result.
  struct Node {
    Link link;
    Expr parent;
  };

  struct Nodes {
    LinkTensors links;
    int parents;
  };

  const char* object_to(const RecurrenceSettings& settings) const override {
    if (settings.threads == 1) return nullptr;
    if (length_ * 2 * (2 * unit_bytes(type()) + 4) > kMaxSharedRowBytes) return "a row does not fit shared memory";
    return settings.threads > std::max<int64_t>(2 * length_, 128) ? "the threads outnumber a row's elements" : nullptr;
  }

  Launches launches(const RecurrenceSettings& settings, Program& program) const override {
    const bool in_block = settings.threads > 1;
    // A node without a parent is never composed with another before it, so no link needs to reset.
    const Links links = links_of({ir::boolean(true), recurrence_.link.scale, recurrence_.link.offset, recurrence_.adds},
                                 recurrence_.combine);
    const LinkAlgebra& algebra = links.algebra;
    const Expr alone = standalone(LinkAlgebra(recurrence_.combine, type(), true, false));
    const std::vector<ir::Loop> outer = in_block ? std::vector<ir::Loop>{} : recurrence_.rows;
    const auto place = [&](const Expr& iteration) { return joined(indices_of(outer), {iteration}); };
    const auto allocate = [&] {
      const auto shape = joined(extents_of(outer), {recurrence_.loop.extent});
      const Place where = in_block ? Place::Shared : Place::Workspace;
      return Nodes{LinkTensors(program, algebra, shape, where),
                   program.add_temporary("parent", ElementType::I32, shape, where)};
    };
    const Expr own = ir::index(recurrence_.loop.index);
    const auto read = [&](const Nodes& from, const Expr& i) {
      return Node{from.links.read(program, place(i)), program.read(from.parents, place(i))};
    };
    const auto write = [&](const Nodes& to, const Node& node) {
      return joined(to.links.write(place(own), node.link), {{to.parents, place(own), node.parent}});
    };

    std::array<Nodes, 2> nodes = {allocate(), allocate()};
    const Expr has_parent = both(recurrence_.uses_source, recurrence_.source_is_written);
    std::vector<std::vector<Store>> rounds = {
        write(nodes[0], {{links.link.scale, choose(has_parent, links.link.offset, alone)},
                         choose(has_parent, recurrence_.source + 1, ir::integer(0))})};
    for (int64_t reach = 1; reach < std::max<int64_t>(length_, 2); reach *= settings.radix) {
      Node node = read(nodes[0], own);
      for (int hop = 1; hop < settings.radix && reach * hop < length_; ++hop) {
        const Node parent = read(nodes[0], node.parent - 1);
        node = {choose_link(equals(node.parent, ir::integer(0)), node.link, algebra.then(parent.link, node.link)),
                parent.parent};
      }
      const bool is_last = reach * settings.radix >= length_;
      rounds.push_back(is_last ? std::vector{result(own, node.link.offset)} : write(nodes[1], node));
      std::swap(nodes[0], nodes[1]);
    }

    Launches all = zeroing(program);
    Nest block{recurrence_.rows, {}};
    for (const std::vector<Store>& stores : rounds) {
      if (!in_block) all.push_back(launch_of(program, {joined(outer, {recurrence_.loop}), {{.stores = stores}}}));
      block.phases.push_back({.spread = {recurrence_.loop}, .stores = stores});
    }
    if (in_block)
      all.push_back(TiledNest{block, {.along = 1, .lanes = settings.threads, .threads = settings.threads, .depth = 4}});
    return all;
  }
};

}  // namespace

void add_recurrence(const Program& program, const LoopStep& step, Families& families) {
  const auto recurrence = match_affine_recurrence(program, step);
  if (!recurrence) return add_relay(program, step, families);
  if (recurrence->is_scan) {
    families.push_back(std::make_unique<ScanFamily>(program, step, *recurrence));
  } else {
    families.push_back(std::make_unique<JumpFamily>(program, step, *recurrence));
  }
}

}  // namespace tilewright::schedules
