#include "compiler/planning/steps.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "compiler/planning/fold_pieces.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/normalize.h"
#include "compiler/planning/ranking_region.h"
#include "compiler/planning/rankings.h"
#include "compiler/planning/region.h"
#include "compiler/planning/sweep_region.h"

namespace tilewright::planning {
namespace {

// Of a reduction, in the choice of a step's start. Each is a few trial fusions.
constexpr int kMostReadersTried = 4;

// The statements not yet in a step, and the order that they must keep.
class Pending {
 public:
  Pending(const Program& program, const ir::Statements& statements) : program_(program), statements_(statements) {
    for (size_t i = 0; i < statements.size(); ++i) {
      waiting_.push_back(i);
      for (int tensor : reads_.emplace_back(program.owners_read(statements[i]))) ++uses_[tensor];
      ++uses_[statements[i].target];
    }
  }

  bool empty() const { return waiting_.empty(); }
  size_t size() const { return waiting_.size(); }
  bool uses(int tensor) const { return uses_.contains(tensor) && uses_.at(tensor) > 0; }

  void take(size_t statement) {
    waiting_.erase(std::ranges::find(waiting_, statement));
    for (int tensor : reads_[statement]) --uses_[tensor];
    --uses_[statements_[statement].target];
  }

  // Looks a fixed distance ahead, so that grouping stays linear in the number of statements.
  std::vector<size_t> ready() const {
    std::vector<size_t> found;
    std::set<int> read;
    std::set<int> written;
    for (size_t i = 0; i < std::min(waiting_.size(), kMaxFusedStatements); ++i) {
      const size_t statement = waiting_[i];
      const int target = program_.owner(statements_[statement].target);
      const bool waits = read.contains(target) || written.contains(target) ||
                         std::ranges::any_of(reads_[statement], [&](int tensor) { return written.contains(tensor); });
      if (!waits) found.push_back(statement);
      read.insert(reads_[statement].begin(), reads_[statement].end());
      written.insert(target);
    }
    return found;
  }

  bool has(size_t statement) const { return std::ranges::binary_search(waiting_, statement); }

  bool share_a_source(size_t a, size_t b) const {
    return std::ranges::any_of(reads_[a], [&](int tensor) { return reads_[b].contains(tensor); });
  }

  // The next few.
  std::vector<size_t> upcoming() const {
    return {waiting_.begin(), waiting_.begin() + std::min(waiting_.size(), kMaxFusedStatements)};
  }

  // One of those, and the others whose results it needs.
  std::set<size_t> leading_to(size_t last) const {
    std::set<size_t> found = {last};
    std::set<int> needed = reads_[last];
    for (auto earlier = std::ranges::find(waiting_, last); earlier != waiting_.begin();) {
      if (!needed.contains(program_.owner(statements_[*--earlier].target))) continue;
      found.insert(*earlier);
      needed.insert(reads_[*earlier].begin(), reads_[*earlier].end());
    }
    return found;
  }

 private:
  const Program& program_;
  const ir::Statements& statements_;
  std::deque<size_t> waiting_;
  std::vector<std::set<int>> reads_;
  std::map<int, int> uses_;  // By tensor, the waiting statements that read or write it.
};

// Adds what `is_welcome` and fits, one statement at a time.
template <typename Fused>
Fused enlarged(Fused region, Pending& pending, const ir::Statements& statements,
               const std::function<bool(size_t)>& is_welcome) {
  const auto grow = [&] {
    for (size_t candidate : pending.ready()) {
      if (auto larger = is_welcome(candidate) ? region.with(statements[candidate]) : std::nullopt) {
        region = *larger;
        pending.take(candidate);
        return true;
      }
    }
    return false;
  };
  for (size_t count = 1; count < kMaxFusedStatements && grow();) ++count;
  return region;
}

template <typename Fused>
auto grown(Fused region, Pending& pending, const ir::Statements& statements,
           const std::function<bool(size_t)>& is_welcome) {
  return enlarged(std::move(region), pending, statements, is_welcome).finish([&](int tensor) {
    return pending.uses(tensor);
  });
}

// A ranking that can take all that it still waits for into its own launch, as a router does its softmax.
std::optional<Nest> take_ranking(Program& program, Pending& pending, const ir::Statements& statements,
                                 const Totals& totals) {
  for (size_t ranking : pending.upcoming()) {
    if (!is_ranking(statements[ranking])) continue;
    const std::set<size_t> leading = pending.leading_to(ranking);
    const auto welcome_among = [&](const Pending& left) {
      return [&](size_t i) {
        return !totals.contains(statements[i].target) && (!left.has(ranking) || leading.contains(i));
      };
    };
    const RankingRegion empty(program, statements[ranking]);
    Pending trial = pending;
    enlarged(empty, trial, statements, welcome_among(trial));
    if (!trial.has(ranking)) return grown(empty, pending, statements, welcome_among(pending));
  }
  return std::nullopt;
}

// How a step begins.
struct Start {
  size_t seed;
  std::set<size_t> strangers = {};  // They join, though they share no input with it.
};

Region region_from(Program& program, const Start& start, Pending& pending, const ir::Statements& statements,
                   const std::function<bool(size_t)>& is_ordinary) {
  Region region(program, statements[start.seed]);
  for (size_t stranger : start.strangers) {
    if (auto larger = region.with_stranger(statements[stranger])) {
      region = *larger;
      pending.take(stranger);
    }
  }
  return enlarged(region, pending, statements, is_ordinary);
}

// A statement that walks a reduction's input again, with its result, should share its launch. Where it also waits for
// other reductions, those join too if they have the same rows, as the two norms of a cosine do, or else they go first,
// as the count of a loss's labels does.
Start start_near(const Program& program, size_t seed, const Pending& pending, const ir::Statements& statements,
                 const std::function<bool(size_t)>& is_ordinary) {
  const auto reduces = [&](size_t i) {
    return statements[i].kind == ir::Statement::Kind::Define && is_ordinary(i) && has_reduction(statements[i].value);
  };
  if (program.target.is_host() || !reduces(seed)) return {seed};
  const std::vector<size_t> ready = pending.ready();
  int trials = 0;
  for (size_t reader : pending.upcoming()) {
    if (!is_ordinary(reader) || !pending.share_a_source(reader, seed)) continue;
    const std::set<size_t> leading = pending.leading_to(reader);
    std::set<size_t> others;
    for (size_t i : ready) {
      if (i != seed && leading.contains(i) && reduces(i)) others.insert(i);
    }
    if (!leading.contains(seed) || others.empty()) continue;
    if (++trials > kMostReadersTried) break;
    const auto takes_reader = [&](const Start& start, const std::set<size_t>& done) {
      Program scratch = program;
      Pending left = pending;
      for (size_t i : done) left.take(i);
      left.take(seed);
      region_from(scratch, start, left, statements, is_ordinary);
      return !left.has(reader);
    };
    if (takes_reader({seed}, {})) continue;
    if (takes_reader({seed, others}, {})) return {seed, others};
    std::erase_if(others, [&](size_t i) { return pending.share_a_source(i, seed); });
    if (!others.empty() && takes_reader({seed}, others)) return {*others.begin()};
  }
  return {seed};
}

std::vector<Step> steps_of(Program& program, const ir::Statements& statements, const Totals& totals, bool has_chains) {
  const auto is_ordinary = [&](size_t i) {
    return !totals.contains(statements[i].target) && !is_ranking(statements[i]);
  };
  // A reduction goes first where it can, since pointwise statements may join it and not the reverse. A total goes last,
  // so that all that could share its sweep are ready.
  const auto rank = [&](size_t i) { return !is_ordinary(i) ? 2 : has_reduction(statements[i].value) ? 0 : 1; };
  std::vector<Step> steps;
  for (Pending pending(program, statements); !pending.empty();) {
    if (auto nest = take_ranking(program, pending, statements, totals)) {
      steps.emplace_back(std::move(*nest));
      continue;
    }
    const Start start =
        start_near(program, std::ranges::min(pending.ready(), {}, rank), pending, statements, is_ordinary);
    const size_t seed = start.seed;
    pending.take(seed);
    if (statements[seed].kind != ir::Statement::Kind::Define) {
      const LoopStep loop{statements[seed], starts_at_zero(program, statements, seed)};
      const auto region = has_chains ? ChainRegion::of(program, loop.statement, loop.starts_at_zero) : std::nullopt;
      const size_t waiting = pending.size();
      const Chain chain = region ? grown(*region, pending, statements, is_ordinary) : Chain{};
      steps.push_back(pending.size() < waiting ? Step(chain) : Step(loop));
    } else if (is_ordinary(seed)) {
      const Nest nest = region_from(program, start, pending, statements, is_ordinary).finish([&](int tensor) {
        return pending.uses(tensor);
      });
      if (!nest.phases.empty()) steps.emplace_back(with_pieces_folded(program, nest));
    } else {
      steps.emplace_back(
          grown(SweepRegion(program, totals, statements[seed]), pending, statements, [](size_t) { return true; }));
    }
  }
  return steps;
}

}  // namespace

ir::Expr value_before(const Program& program, const LoopStep& step, const std::vector<ir::Expr>& indices) {
  const ir::Expr read = program.read(step.statement.target, indices);
  return step.starts_at_zero ? ir::number(0, read->type) : read;
}

std::vector<Step> group_into_steps(Program& program, const ir::Statements& statements, const Totals& totals) {
  return steps_of(program, statements, totals, false);
}

std::vector<Step> group_with_chains(Program& program, const ir::Statements& statements, const Totals& totals) {
  return steps_of(program, statements, totals, true);
}

}  // namespace tilewright::planning
