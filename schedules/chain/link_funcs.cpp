#include "schedules/chain/link_funcs.h"

#include "compiler/lowering/calls.h"
#include "compiler/lowering/records.h"
#include "compiler/lowering/rounds.h"
#include "compiler/planning/algebra.h"

namespace tilewright::schedules {
namespace {

// Two values of 32 bits share a word.
std::vector<Halide::Expr> link_words(const std::vector<Halide::Expr>& link) {
  std::vector<Halide::Expr> words;
  words.reserve(link.size());
  for (const Halide::Expr& value : link)
    words.push_back(Halide::cast<uint64_t>(Halide::reinterpret(Halide::UInt(value.type().bits()), value)));
  return words.size() == 2 && link[0].type().bits() == 32 ? std::vector{words[0] | (words[1] << 32)} : words;
}

std::vector<Halide::Expr> link_in_words(const std::vector<Halide::Expr>& words, std::vector<Halide::Expr> like) {
  for (size_t i = 0; i < like.size(); ++i) {
    const Halide::Type type = like[i].type();
    like[i] = Halide::reinterpret(
        type, Halide::cast(Halide::UInt(type.bits()), i < words.size() ? words[i] : words[0] >> 32));
  }
  return like;
}

}  // namespace

LinkFuncs::LinkFuncs(ChainThreads& threads, size_t stage)
    : threads_(threads),
      tiling_(threads.work.tiling),
      stage_(threads.work.stages[stage]),
      algebra_(stage_.links.algebra),
      last_(threads.last_spot(threads.work.chain.recurrences[stage].state, 1)) {}

Link LinkFuncs::named(lowering::Values& values, const Exprs& link) const {
  const ElementType type = algebra_.type();
  return {algebra_.has_scale() ? threads_.name(values, link[1], type) : ir::number(1, type),
          threads_.name(values, link[0], type)};
}

LinkFuncs::Exprs LinkFuncs::held(lowering::Values& values, const Link& link) const {
  return algebra_.has_scale() ? Exprs{values.wide(link.offset), values.wide(link.scale)}
                              : Exprs{values.wide(link.offset)};
}

LinkFuncs::Exprs LinkFuncs::identity() const {
  lowering::Values values = threads_.base.fresh();
  return held(values, {ir::number(1, algebra_.type()), algebra_.neutral()});
}

LinkFuncs::Exprs LinkFuncs::composed(const std::vector<Exprs>& links) const {
  lowering::Values values = threads_.base.fresh();
  std::vector<Link> all;
  all.reserve(links.size());
  for (const Exprs& link : links) all.push_back(named(values, link));
  return held(values, algebra_.in_order(all));
}

Halide::Expr LinkFuncs::applied(const Exprs& link, const Expr& state) const {
  lowering::Values values = threads_.base.fresh();
  const Link function = named(values, link);
  return values.wide(algebra_.apply(function, threads_.name(values, state, algebra_.type())));
}

Halide::Func LinkFuncs::scan_lanes(Func of_run, const Level& level) const {
  for (int distance = 1; distance < tiling_.lanes; distance *= 2) {
    const Exprs mine = threads_.of_round(of_run);
    Exprs earlier = mine;
    for (Expr& value : earlier) value = lowering::shuffle_up(value, distance);
    Exprs both = composed({threads_.of_round(threads_.hold("received", level, earlier)), mine});
    for (size_t i = 0; i < both.size(); ++i) both[i] = Halide::select(threads_.lane >= distance, both[i], mine[i]);
    of_run = threads_.hold("prefix", level, both);
  }
  return of_run;
}

Halide::Func LinkFuncs::gather_groups(const Func& prefix, const Level& level, int times) {
  Exprs totals = threads_.of_round(prefix);
  if (!stage_.meeting) {
    for (Expr& value : totals) value = tiling_.lanes > 1 ? lowering::from_last_lane(value, tiling_.lanes) : value;
    return threads_.hold("stretches", level, totals);
  }
  // Meetings alternate between two copies, so that one barrier serves each.
  const auto slot = [&](const Expr& group) {
    return Exprs{(threads_.round + meetings_) % 2, group, threads_.state, threads_.row,
                 threads_.row_thread * tiling_.share + threads_.sharer};
  };
  Exprs writes;
  for (size_t i = 0; i < totals.size(); ++i) {
    const int tensor = i == 0 ? stage_.meeting->offset : stage_.meeting->scale;
    const std::string name = threads_.symbols.name(tensor);
    writes.push_back(lowering::write_call(name, planning::Store::Mode::Set, threads_.lane == tiling_.lanes - 1,
                                          totals[i], slot(threads_.group)));
    totals[i] = lowering::read_call(name, threads_.symbols.unit_type(tensor), slot(threads_.turn), true);
  }
  meetings_ += times;
  const Func published = threads_.hold("published", level, {lowering::stores_call(0, writes)});
  const Func met = threads_.define("met", level, {lowering::stores_call(0, {lowering::barrier_call()})},
                                   threads_.extremes({published, last_}, threads_.round));
  return threads_.hold("stretches", level, totals, threads_.at(met, {0, 0, 0, threads_.round}));
}

Halide::Func LinkFuncs::of_block(const Func& of_run, const Level& level, int times) {
  const Func stretches = gather_groups(scan_lanes(of_run, level), level, times);
  std::vector<Exprs> all;
  all.reserve(tiling_.groups);
  for (int group = 0; group < tiling_.groups; ++group) all.push_back(threads_.of_round(stretches, group));
  return threads_.hold("whole", level, composed(all));
}

Halide::Func LinkFuncs::exchange(size_t tier, int parts_in_sibling, const Func& link) {
  const int siblings = tiling_.runs_in_round();
  const Expr position = threads_.part / parts_in_sibling;
  const Expr elders = position % siblings;
  const Expr sibling = threads_.group * tiling_.lanes + threads_.lane;
  const auto address = [&](const Expr& of, int word) {
    const Exprs block(threads_.outer.rbegin(), threads_.outer.rend() - 2);
    const Expr slot = threads_.row_thread * tiling_.share + threads_.sharer;
    return lowering::record_address(threads_.symbols, stage_.records[tier],
                                    planning::joined(block, {word, threads_.state, threads_.row, of, slot}));
  };
  const Expr is_due = sibling == 0 && threads_.part % parts_in_sibling == parts_in_sibling - 1;
  const Expr readers = Halide::min(threads_.parts - 1 - threads_.part, (siblings - 1 - elders) * parts_in_sibling);
  Exprs posts = link_words(threads_.of_round(link));
  Exprs words = link_words(identity());
  for (int word = 0; word < std::ssize(words); ++word) {
    posts[word] = lowering::post_record(is_due, address(position, word), posts[word], readers);
    words[word] = lowering::take_record(sibling < elders, address(position - elders + sibling, word), words[word],
                                        threads_.parts);
  }
  const Level& level = threads_.thread_level;
  const Func posted = threads_.hold("posted", level, posts);
  const Func taken = threads_.hold("taken", level, words, threads_.extremes({posted, last_}, threads_.round));
  return threads_.hold("elder", level, link_in_words(threads_.of_round(taken), identity()));
}

// Parts are the leaves of a tree, in which a node has as many children as a row has threads. A part composes the elder
// siblings of each of its ancestors, so the order never varies, and a record waits only for those of lower tiers.
Halide::Expr LinkFuncs::look_back(Func of_part) {
  const Level& level = threads_.thread_level;
  std::vector<Func> elders;
  int parts_in_sibling = 1;
  for (size_t tier = 0; tier < stage_.records.size(); ++tier) {
    if (tier > 0) {
      parts_in_sibling *= tiling_.runs_in_round();
      of_part =
          threads_.hold("ancestor", level, composed({threads_.of_round(elders.back()), threads_.of_round(of_part)}));
    }
    elders.push_back(of_block(exchange(tier, parts_in_sibling, of_part), level, 1));
  }
  Expr state = identity()[0];
  for (auto link = elders.rbegin(); link != elders.rend(); ++link) state = applied(threads_.of_thread(*link), state);
  return state;
}

}  // namespace tilewright::schedules
