#include <algorithm>
#include <ranges>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/quotients.h"
#include "schedules/stencil/plain_windows.h"
#include "schedules/stencil/stencil_plan.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr size_t kMostPlaces = 3;
// Windows this far apart are blocks of a row, along which the lanes of `rows` do better.
constexpr int64_t kShortestBlock = 16;
// From so many terms on, a sum with fewer results along its windows than that is parted among threads.
constexpr double kFewestSummedPlaces = 32;

// Those of `loops` that share a position with one of `others`, in their order.
std::vector<ir::Loop> sliding(const std::vector<Expr>& reads, std::vector<ir::Loop> loops,
                              const std::vector<ir::Loop>& others) {
  std::erase_if(loops, [&](const ir::Loop& loop) {
    return std::ranges::none_of(reads, [&](const Expr& read) {
      return std::ranges::any_of(read->operands, [&](const Expr& position) {
        return uses_index(position, loop.index) && !has_read(position) && !loops_used(position, others).empty();
      });
    });
  });
  return loops;
}

void add_places(const std::vector<ir::Loop>& loops, Stencil& stencil) {
  for (const ir::Loop& loop : std::views::reverse(loops)) {
    if (stencil.places.size() < kMostPlaces && !is_loop_of(stencil.places, loop.index) && !is_number(loop.extent, 1))
      stencil.places.push_back(loop);
  }
}

// Whether neighbours along a row read the same elements, of a tensor in which memory runs along the last row.
bool shares_reads(const std::vector<Expr>& reads, const ir::Loop& row, const ir::Loop& last) {
  return std::ranges::any_of(reads, [&](const Expr& read) {
    return uses_index(read, last.index) && std::ranges::all_of(read->operands, [&](const Expr& position) {
             return slope(position, row.index).value_or(0) == 0;
           });
  });
}

// For how many values of a row in turn a read stays where it is.
int64_t standstill_along(const Expr& read, const ir::Loop& row, Bounds& bounds) {
  int64_t length = bounds.most(row.extent);
  const Expr rest = replace_outermost(read, [&](const Expr& expr) -> Expr {
    if (expr->op != ir::Op::Div || divisor_of(expr) == 0 || !is_index(expr->operands[0], row.index)) return nullptr;
    length = std::min(length, divisor_of(expr));
    return ir::integer(0);
  });
  return uses_index(rest, row.index) ? 1 : length;
}

void find_channels(const Program& program, const NestedReduction& sum, Stencil& stencil) {
  std::vector<Expr> reads = direct_reads({sum.term});
  std::erase_if(reads, [&](const Expr& read) { return loops_used(read, sum.loops).size() < sum.loops.size(); });
  std::ranges::stable_partition(reads, [&](const Expr& read) { return !loops_used(read, stencil.taps).empty(); });
  Bounds bounds(program);
  std::vector<ir::Loop> taken = stencil.taps;
  for (const Expr& read : reads) {
    for (const ir::Loop& row : stencil.nest.rows) {
      const int64_t length = standstill_along(read, row, bounds);
      if (length < 2 || is_loop_of(taken, row.index)) continue;
      stencil.channels.push_back({row, length});
      taken.push_back(row);
    }
  }
}

void choose_summed_places(const Program& program, const NestedReduction& sum, Stencil& stencil) {
  const std::vector<Expr> reads = direct_reads({sum.term});
  Bounds bounds(program);
  const Expr largest =
      std::ranges::max(reads, {}, [&](const Expr& read) { return bounds.most(program.tensor(read->id).shape); });
  std::vector<ir::Loop> along_memory = loops_used(largest->operands.back(), joined(stencil.nest.rows, sum.loops));
  std::erase_if(along_memory, [&](const ir::Loop& loop) { return is_loop_of(stencil.taps, loop.index); });
  add_places(along_memory, stencil);
  add_places(sliding(reads, sum.loops, stencil.taps), stencil);
}

}  // namespace

std::optional<Stencil> match_stencil(Program& program, const Nest& nest) {
  const std::optional<Nest> plain = with_plain_windows(program, nest);
  if (!plain) return {};
  Stencil stencil{.nest = *plain};
  const std::vector<Expr> reductions = outer_reductions(*plain);
  std::vector<Expr> reads;
  std::vector<ir::Loop> reduced;
  for (const Expr& reduction : reductions) {
    const NestedReduction window(reduction);
    reads = joined(reads, direct_reads({window.term}));
    reduced = joined(reduced, window.loops);
  }
  const std::vector<ir::Loop> rows = sliding(reads, plain->rows, reduced);
  const auto takes_blocks = [&](const ir::Loop& row) {
    return std::ranges::any_of(reads, [&](const Expr& read) {
      return !read->operands.empty() && slope(read->operands.back(), row.index) >= kShortestBlock;
    });
  };
  if (std::ranges::all_of(rows, takes_blocks)) return {};

  Bounds bounds(program);
  const bool is_one_sum = reductions.size() == 1 && reductions[0]->op == ir::Op::Sum && is_float(reductions[0]->type);
  if (is_one_sum && plain->rows.size() < plan::kMaxRank && bounds.most(extents_of(reduced)) >= kFewestSummedPlaces &&
      bounds.most(extents_of(rows)) < bounds.most(extents_of(reduced)) &&
      bounds.most(extents_of(rows)) <= bounds.most(extents_of(sliding(reads, reduced, rows))) &&
      std::ranges::all_of(extents_of(rows), [](const Expr& extent) { return constant_of(extent).has_value(); })) {
    stencil.taps = rows;
    choose_summed_places(program, NestedReduction(reductions[0]), stencil);
    find_channels(program, NestedReduction(reductions[0]), stencil);
    return stencil.places.empty() ? std::nullopt : std::optional(stencil);
  }
  stencil.places = {plain->rows.back()};
  add_places(rows, stencil);
  std::vector<ir::Loop> sharing = plain->rows;
  std::erase_if(sharing, [&](const ir::Loop& row) { return !shares_reads(reads, row, plain->rows.back()); });
  add_places(sharing, stencil);
  // Further rows still give a thread more loads to wait for at once.
  if (stencil.places.size() == 1)
    add_places({plain->rows.end() - std::min<int>(plain->rows.size(), 2), plain->rows.end()}, stencil);
  return stencil;
}

}  // namespace tilewright::schedules
