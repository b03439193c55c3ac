// A merge sort of each row's entries that keeps only the first places. An entry finds its own place: within a short run
// by counting, and then in each other run by bisection. So the time does not depend on the data.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "schedules/families/ranking/entries.h"
#include "schedules/families/ranking/row_work.h"

namespace tilewright::schedules {

// Entries are first put in order within runs of this length.
inline constexpr int64_t kFirstRun = 32;

// Entries in one tensor, which has this name, or in two.
inline constexpr const char* kListName = "entries";
struct List {
  int keys = -1;
  int indices = -1;
};

using EntryAt = std::function<Entry(const ir::Expr&)>;

class MergeSort {
 public:
  // It keeps `kept` places, and merges `radix` runs at a time. A block sorts at most `capacity` entries at a time.
  MergeSort(RowWork& work, const Entries& entries, int64_t kept, int radix, int64_t capacity);

  // Of `total` entries, made of sizes, gives the first `kept` in order. `source` may read the result of the last call.
  List sort(const EntryAt& source, const ir::Expr& total);
  // Likewise for more than the capacity: earlier launches sort tiles in blocks, and merge them in the workspace.
  List sort_in_tiles(const EntryAt& source, const ir::Expr& total);
  Entry read(const List& list, const ir::Expr& at) const;

 private:
  // Sorted runs, one after another. Each has the first of `span` entries; only the last may be shorter.
  struct Runs {
    List list;
    ir::Expr total;
    int64_t span;
  };

  int64_t most(const ir::Expr& extent) const;
  ir::Expr within(const ir::Expr& index, const ir::Expr& extent) const;
  int64_t length_of(int64_t span) const { return std::min(span, kept_); }
  ir::Expr count_of(const ir::Expr& total, int64_t span) const;
  ir::Expr length_at(const Runs& runs, const ir::Expr& start) const;

  List add_list(const ir::Expr& count);
  // Where the next phase writes. A block alternates between two lists.
  List next_list(const ir::Expr& count);
  std::vector<planning::Store> write(const List& list, const ir::Expr& at, const Entry& entry,
                                     const ir::Expr& guard = ir::boolean(true)) const;
  // How many of the `length` entries from `start` on, at most `limit`, precede `entry`.
  ir::Expr search(const List& list, const ir::Expr& start, const ir::Expr& length, int64_t limit,
                  const Entry& entry) const;

  Runs first_runs(const EntryAt& source, const ir::Expr& total);
  List merge_all(Runs runs);
  Runs merge(const Runs& from);
  Runs merge_in_windows(const Runs& from);

  RowWork& work_;
  Entries entries_;
  int64_t kept_;
  int radix_;
  int64_t capacity_;
  std::optional<std::array<List, 2>> shared_lists_;
};

}  // namespace tilewright::schedules
