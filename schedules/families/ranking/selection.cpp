// Neighbouring terms form groups of `fan`, those form larger groups, and so on; a group counts as its first term. The
// first k terms then lie in the first k groups of each level, so from the top down only those groups' members are
// sorted.
#include "schedules/families/ranking/selection.h"

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "schedules/families/ranking/merge_sort.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

// A launch of its own reduces at least this many values to one.
constexpr int64_t kLeastReduction = 32;

// The terms in a group of the top level, whose groups are all sorted.
int64_t widest_span(int64_t terms, int64_t kept, int fan) {
  int64_t span = 1;
  while (fan > 1 && ceil_div(terms, span) > std::max(kept * fan, kFirstRun)) span *= fan;
  // The members of the last group need indices too.
  return terms + span < INT32_MAX ? span : 1;
}

class Selector {
 public:
  Selector(RowWork& work, const Expr& ranked, const Expr& places, const Selection& settings)
      : work_(work),
        program_(work.program()),
        ranked_(ranked),
        settings_(settings),
        // Short lists wait for their barriers, whatever the width of an entry.
        entries_(program_, work.rows(), ranked, Bounds(program_).most(places) > kFirstRun),
        terms_(Bounds(program_).most(ranked->extent())),
        kept_(Bounds(program_).most(places)),
        widest_(widest_span(terms_, kept_, settings.fan)),
        longest_(longest_list(program_, ranked, places, settings.fan)) {}

  Expr run() {
    MergeSort sorter(work_, entries_, kept_, settings_.radix, std::min<int64_t>(longest_, settings_.tile));
    store_levels();
    int64_t span = widest_;
    const EntryAt of_group = [&](const Expr& group) { return entries_.entry(first_in(span, group), group); };
    List best = work_.is_block() && longest_ > settings_.tile ? sorter.sort_in_tiles(of_group, groups_of(span))
                                                              : sorter.sort(of_group, groups_of(span));
    while (span > 1) {
      const Expr members = Bounds(program_).simplify(least(groups_of(span), ir::integer(kept_))) * settings_.fan;
      const Expr last_group = ir::integer(ceil_div(terms_, widest_) * (widest_ / span) - 1);
      span /= settings_.fan;
      const EntryAt of_member = [&](const Expr& at) {
        const Expr group = least(entries_.index_of(sorter.read(best, at / settings_.fan)), last_group);
        return of_group(group * settings_.fan + at % settings_.fan);
      };
      best = sorter.sort(of_member, members);
    }
    return entries_.index_of(sorter.read(best, ranked_->place()));
  }

 private:
  Expr groups_of(int64_t span) const { return ceil_div(ranked_->extent(), span); }

  // From the nearest level that is stored, or from the terms.
  Expr first_in(int64_t span, const Expr& group) {
    const auto [stored_span, tensor] = *std::prev(levels_.upper_bound(span));
    if (stored_span < span) {
      const ir::Loop member = program_.add_loop(ir::integer(span / stored_span));
      return entries_.first_of(member, first_in(stored_span, group * member.extent + ir::index(member.index)));
    }
    const Expr value =
        span == 1 ? ir::substitute(ranked_->term(), {{ranked_->id, group}}) : work_.read(tensor, {group});
    return choose(less(group, groups_of(span)), value, entries_.last_term());
  }

  void store_level(RowWork& work, int64_t span) {
    const ir::Loop group = program_.add_loop(groups_of(span));
    const Expr value = work.simplified(first_in(span, ir::index(group.index)), {group});
    const int tensor = levels_[span] = work.add_tensor("firsts", entries_.term_type(), {group.extent});
    work.add({.spread = {group}, .stores = {work.store(tensor, {ir::index(group.index)}, value)}});
  }

  // The whole device reads through a long row, and the row's own block through what is left.
  void store_levels() {
    const bool is_in_block = reads_shared(program_, ranked_);
    RowWork earlier = work_.before({}, 1);
    int64_t span = 1;
    while (!is_in_block && span < widest_ && ceil_div(terms_, span) > settings_.tile) {
      for (const int64_t last = span; span < std::min(last * kLeastReduction, widest_);) span *= settings_.fan;
      store_level(earlier, span);
    }
    for (span *= settings_.fan; span < widest_; span *= settings_.fan) store_level(work_, span);
  }

  RowWork& work_;
  Program& program_;
  Expr ranked_;
  Selection settings_;
  Entries entries_;
  int64_t terms_;
  int64_t kept_;
  int64_t widest_;
  int64_t longest_;
  std::map<int64_t, int> levels_ = {{1, -1}};  // By span, the tensor of each group's first term.
};

}  // namespace

bool narrows(const Program& program, const Expr& ranked, const Expr& places, int fan) {
  Bounds bounds(program);
  return widest_span(bounds.most(ranked->extent()), bounds.most(places), fan) > 1;
}

int64_t longest_list(const Program& program, const Expr& ranked, const Expr& places, int fan) {
  Bounds bounds(program);
  return narrows(program, ranked, places, fan) ? std::max(bounds.most(places) * fan, kFirstRun)
                                               : bounds.most(ranked->extent());
}

Expr select(RowWork& work, const Expr& ranked, const Expr& places, const Selection& settings) {
  return Selector(work, ranked, places, settings).run();
}

}  // namespace tilewright::schedules
