#include "schedules/families/ranking/merge_sort.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/planning/algebra.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// Longer runs are merged in windows, so that a pass takes a constant time for each entry.
constexpr int64_t kLongestSearch = 4096;
constexpr int64_t kWindow = 256;

Expr clamped(const Expr& value, int64_t limit) { return least(greatest(value, ir::integer(0)), ir::integer(limit)); }

// The greatest count up to `length` that `holds` is true of, or 0. It is true of all smaller ones, and is only asked
// about 1 to `limit`: reads that are plainly in range need no guards.
Expr bisect(const Expr& length, int64_t limit, const std::function<Expr(const Expr&)>& holds) {
  const Expr last = greatest(length, ir::integer(1));
  Expr count = ir::integer(0);
  for (int64_t candidates = limit + 1; candidates > 1; candidates -= candidates / 2) {
    const Expr more = is_number(length, limit) ? count + candidates / 2 : least(count + candidates / 2, last);
    count = choose(holds(more), more, count);
  }
  return choose(less(ir::integer(0), length), count, ir::integer(0));
}

}  // namespace

MergeSort::MergeSort(RowWork& work, const Entries& entries, int64_t kept, int radix, int64_t capacity)
    : work_(work),
      entries_(entries),
      kept_(kept),
      radix_(radix),
      capacity_(static_cast<int64_t>(std::bit_ceil<uint64_t>(capacity))) {}

int64_t MergeSort::most(const Expr& extent) const {
  return std::max<int64_t>(Bounds(work_.program()).of(extent).max, 1);
}

// For the threads past a loop's end, whose reads then need no guards either.
Expr MergeSort::within(const Expr& index, const Expr& extent) const {
  return least(index, ir::integer(most(extent) - 1));
}

Expr MergeSort::count_of(const Expr& total, int64_t span) const {
  if (span <= kept_) return total;
  return span >= most(total) ? least(total, ir::integer(kept_))
                             : total / span * kept_ + least(total % span, ir::integer(kept_));
}

Expr MergeSort::length_at(const Runs& runs, const Expr& start) const {
  return clamped(count_of(runs.total, runs.span) - start, length_of(runs.span));
}

List MergeSort::add_list(const Expr& count) {
  return {work_.add_tensor(kListName, entries_.key_type(), {count}),
          entries_.are_packed() ? -1 : work_.add_tensor("indices", ElementType::I32, {count})};
}

List MergeSort::next_list(const Expr& count) {
  if (!work_.is_block()) return add_list(count);
  if (!shared_lists_) shared_lists_ = {add_list(ir::integer(capacity_)), add_list(ir::integer(capacity_))};
  std::swap(shared_lists_->front(), shared_lists_->back());
  return shared_lists_->front();
}

Entry MergeSort::read(const List& list, const Expr& at) const {
  return {work_.read(list.keys, {at}), list.indices < 0 ? nullptr : work_.read(list.indices, {at})};
}

std::vector<Store> MergeSort::write(const List& list, const Expr& at, const Entry& entry, const Expr& guard) const {
  std::vector<Store> stores = {work_.store(list.keys, {at}, entry.key)};
  if (list.indices >= 0) stores.push_back(work_.store(list.indices, {at}, entry.index));
  for (Store& store : stores) store.guard = guard;
  return stores;
}

Expr MergeSort::search(const List& list, const Expr& start, const Expr& length, int64_t limit,
                       const Entry& entry) const {
  return bisect(length, limit, [&](const Expr& count) { return precedes(read(list, start + count - 1), entry); });
}

MergeSort::Runs MergeSort::first_runs(const EntryAt& source, const Expr& total) {
  Program& program = work_.program();
  const int64_t span = std::min(kFirstRun, most(total));
  const ir::Loop slot = program.add_loop(ceil_div(total, span) * span);
  const Expr filled = ir::index(slot.index);
  const List unsorted = next_list(slot.extent);
  std::vector<Store> stores =
      write(unsorted, filled, choose_entry(less(filled, total), source(filled), entries_.padding()));
  for (Store& store : stores) store.value = work_.simplified(store.value, {slot});
  work_.add_searches(slot, stores);

  const ir::Loop element = program.add_loop(total);
  const ir::Loop other = program.add_loop(ir::integer(span));
  const Expr run = within(ir::index(element.index), total) / span;
  const Entry own = read(unsorted, within(ir::index(element.index), total));
  const Expr is_before = precedes(read(unsorted, run * span + ir::index(other.index)), own);
  const Expr place = ir::reduce(Op::Sum, other.index, other.extent, ir::cast(ElementType::I64, is_before));
  const List sorted = next_list(count_of(total, span));
  const int64_t length = length_of(span);
  work_.add_searches(element, write(sorted, run * length + place, own, less(place, ir::integer(length))));
  return {sorted, total, span};
}

MergeSort::Runs MergeSort::merge(const Runs& from) {
  Program& program = work_.program();
  const int64_t ways = std::min<int64_t>(radix_, ceil_div(most(from.total), from.span));
  const int64_t span = std::min(from.span * ways, most(from.total));
  const int64_t length = length_of(from.span);
  const ir::Loop element = program.add_loop(count_of(from.total, from.span));
  const ir::Loop way = program.add_loop(ir::integer(ways - 1));
  const Expr at = within(ir::index(element.index), element.extent);
  const Expr group = at / (length * ways);
  const Expr other =
      choose(less(ir::index(way.index), at / length % ways), ir::index(way.index), ir::index(way.index) + 1);
  const Expr start = (group * ways + other) * length;
  const Entry own = read(from.list, at);
  const bool are_full = constant_of(from.total).value_or(1) % (from.span * ways) == 0;
  const Expr last_start = ir::integer((ceil_div(most(from.total), from.span) - 1) * length);
  const Expr found = are_full ? search(from.list, start, ir::integer(length), length, own)
                              : search(from.list, least(start, last_start), length_at(from, start), length, own);
  const Expr place = at % length + ir::reduce(Op::Sum, way.index, way.extent, found);
  const List to = next_list(count_of(from.total, span));
  work_.add_searches(element,
                     write(to, group * length_of(span) + place, own, less(place, ir::integer(length_of(span)))));
  return {to, from.total, span};
}

// One launch finds, for the start of each window of the result, how many entries before it come from the pair's first
// run. An entry then searches only the other run's share of its window.
MergeSort::Runs MergeSort::merge_in_windows(const Runs& from) {
  Program& program = work_.program();
  const int64_t span = std::min(from.span * 2, most(from.total));
  const int64_t length = length_of(from.span);
  const int64_t merged = length_of(span);
  const int64_t cuts_in_pair = ceil_div(merged, kWindow) + 1;
  const Expr count = count_of(from.total, span);
  const auto first_of = [&](const Expr& pair) { return pair * (2 * length); };
  const auto second_of = [&](const Expr& pair) { return first_of(pair) + length; };
  const auto entries_before = [&](const Expr& pair, const Expr& window) {
    return least(window * kWindow, clamped(count - pair * merged, merged));
  };

  const ir::Loop cut = program.add_loop(count / merged * cuts_in_pair + count % merged / kWindow + 2);
  const int cuts = work_.add_tensor("cuts", ElementType::I32, {cut.extent});
  {
    const Expr pair = ir::index(cut.index) / cuts_in_pair;
    const Expr before = entries_before(pair, ir::index(cut.index) % cuts_in_pair);
    const Expr fewest = greatest(before - length_at(from, second_of(pair)), ir::integer(0));
    const Expr room = least(before, length_at(from, first_of(pair))) - fewest;
    const Expr more = bisect(room, length, [&](const Expr& extra) {
      const Expr taken = fewest + extra;
      return precedes(read(from.list, first_of(pair) + taken - 1), read(from.list, second_of(pair) + before - taken));
    });
    work_.add_searches(cut, {work_.store(cuts, {ir::index(cut.index)}, fewest + more)});
  }

  const ir::Loop element = program.add_loop(count);
  const Expr pair = ir::index(element.index) / merged;
  const Expr window = ir::index(element.index) % merged / kWindow;
  const Expr offset = ir::index(element.index) % merged % kWindow;
  const auto taken_before = [&](const Expr& at) {
    return clamped(work_.read(cuts, {pair * cuts_in_pair + at}), length);
  };
  const Expr firsts = taken_before(window + 1) - taken_before(window);
  const Expr seconds = entries_before(pair, window + 1) - window * kWindow - firsts;
  const Expr in_first = first_of(pair) + taken_before(window);
  const Expr in_second = second_of(pair) + window * kWindow - taken_before(window);
  const Expr is_first = less(offset, firsts);
  const Expr in_own = choose(is_first, offset, offset - firsts);
  const Entry own = read(from.list, choose(is_first, in_first, in_second) + in_own);
  const Expr found =
      search(from.list, choose(is_first, in_second, in_first), choose(is_first, seconds, firsts), kWindow - 1, own);
  const List to = next_list(count);
  work_.add_searches(element, write(to, ir::index(element.index) - offset + in_own + found, own));
  return {to, from.total, span};
}

List MergeSort::merge_all(Runs runs) {
  while (runs.span < most(runs.total))
    runs = length_of(runs.span) > kLongestSearch ? merge_in_windows(runs) : merge(runs);
  return runs.list;
}

List MergeSort::sort(const EntryAt& source, const Expr& total) { return merge_all(first_runs(source, total)); }

List MergeSort::sort_in_tiles(const EntryAt& source, const Expr& total) {
  Program& program = work_.program();
  RowWork passes = work_.before({}, 1);
  MergeSort merger(passes, entries_, kept_, radix_, capacity_);
  const Runs runs{merger.add_list(count_of(total, capacity_)), total, capacity_};

  const ir::Loop tile = program.add_loop(ceil_div(total, capacity_));
  RowWork block = work_.before({tile}, work_.threads());
  MergeSort sorter(block, entries_, kept_, radix_, capacity_);
  const Expr first = ir::index(tile.index) * capacity_;
  const List sorted = sorter.sort([&](const Expr& at) { return source(first + at); }, ir::integer(capacity_));
  const ir::Loop place = program.add_loop(ir::integer(length_of(capacity_)));
  const Expr at = ir::index(place.index);
  // What lies past the row's end sorts last, and falls outside the list.
  block.add_searches(place,
                     merger.write(runs.list, ir::index(tile.index) * place.extent + at, sorter.read(sorted, at)));
  block.finish();

  return merger.merge_all(runs);
}

}  // namespace tilewright::schedules
