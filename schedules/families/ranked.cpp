// Top-k and sort. A block ranks each row, among the step's other phases; with threads=1, each phase is a launch.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/ranking_region.h"
#include "compiler/planning/rankings.h"
#include "schedules/common/machine.h"
#include "schedules/families/families.h"
#include "schedules/families/ranking/merge_sort.h"
#include "schedules/families/ranking/selection.h"
#include "schedules/families/ranking/sort_cost.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr double kMaxEntryBytes = 96 * 1024;
// Comparing all pairs of more terms than this is worth a word of advice.
constexpr int64_t kManyTerms = 128;

// With the row's own tensors in the workspace. `moved` has those of the earlier phases.
Phase in_workspace(RowWork& work, Phase phase, std::map<int, int>& moved) {
  transform(phase, [&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      return expr->op == ir::Op::Read && moved.contains(expr->id) ? work.read(moved[expr->id], expr->operands) : expr;
    });
  });
  for (Store& store : phase.stores) {
    if (!work.program().is_shared(store.tensor)) continue;
    const ir::Tensor tensor = work.program().tensor(store.tensor);
    const int copy = moved[store.tensor] = work.add_tensor(tensor.name, tensor.type, tensor.shape);
    store = work.store(copy, store.indices, store.value);
  }
  return phase;
}

class RankedFamily : public FamilyOf<Selection> {
 public:
  RankedFamily(const Program& program, Nest nest) : FamilyOf("ranked", program), nest_(std::move(nest)) {
    const bool is_host = program.target.is_host();
    knobs_ = {{"threads", &Selection::threads, is_host ? std::vector{1} : std::vector{1, 32, 64, 128, 256, 512, 1024}},
              {"fan", &Selection::fan, {1, 2, 4, 8, 16}},
              {"radix", &Selection::radix, {2, 4, 8}}};
    if (!is_host) knobs_.push_back({"tile", &Selection::tile, {512, 2048, kMostRankedInBlock}});
    defaults_.tile = kMostRankedInBlock;
    for_each_setting<Selection>(knobs_, defaults_, [&](const Selection& settings) {
      if (object_to_shape(settings) || drafts_.contains(key_of(settings))) return;
      Draft& draft = drafts_.emplace(key_of(settings), Draft{program}).first->second;
      draft.launches = launches(settings, draft.program);
      for (const Launch& launch : draft.launches)
        draft.shared_bytes =
            std::max(draft.shared_bytes, shared_bytes_of(draft.program, std::get<TiledNest>(launch).nest));
    });
  }

 private:
  // The launches of all settings that differ only in the size of a block.
  struct Draft {
    Program program;
    Launches launches;
    double shared_bytes = 0;
  };
  using Key = std::tuple<bool, int, int, int>;

  static Key key_of(const Selection& settings) {
    return {settings.threads > 1, settings.fan, settings.radix, settings.tile};
  }

  const char* object_to_shape(const Selection& settings) const {
    const bool in_block = settings.threads > 1;
    bool any_narrows = false;
    int64_t most_terms = 0;
    int64_t most_entries = 0;
    for (const Phase& phase : nest_.phases) {
      const Expr& ranked = phase.stores[0].value;
      if (!ir::is_ranked(ranked->op)) continue;
      const bool has_groups = narrows(program_, ranked, phase.spread[0].extent, settings.fan);
      const int64_t entries = longest_list(program_, ranked, phase.spread[0].extent, settings.fan);
      if (in_block && entries > settings.tile && (has_groups || reads_shared(program_, ranked)))
        return "the tile is too short for what one block must sort";
      any_narrows = any_narrows || has_groups;
      most_terms = std::max(most_terms, Bounds(program_).most(ranked->extent()));
      most_entries = std::max(most_entries, entries);
    }
    if (settings.fan > 1 && !any_narrows) return "groups would leave as many terms to sort";
    if (settings.radix > 2 && most_entries <= kFirstRun * settings.radix / 2) return "there are fewer runs to merge";
    if (!in_block) return settings.tile == defaults_.tile ? nullptr : "threads=1 takes the longest tile";
    const int shorter = settings.tile == kMostRankedInBlock ? 2048 : 512;
    if (settings.tile > shorter && most_terms <= shorter) return "a shorter tile holds the row";
    const int64_t busy = std::max(std::min<int64_t>(most_entries, settings.tile), most_terms / settings.fan / 2);
    return settings.threads > kWarpThreads && settings.threads >= 2 * busy ? "the threads outnumber a row's elements"
                                                                           : nullptr;
  }

  const char* object_to(const Selection& settings) const override {
    if (const char* reason = object_to_shape(settings)) return reason;
    return drafts_.at(key_of(settings)).shared_bytes > kMaxEntryBytes ? "the tile does not fit shared memory" : nullptr;
  }

  Model model_at(const SizePoint& point) const override {
    std::map<Key, std::pair<double, std::vector<SortCost>>> costs;
    for (const auto& [key, draft] : drafts_) {
      auto& [others, blocks] = costs[key];
      for (const Launch& launch : draft.launches) {
        const Nest& nest = std::get<TiledNest>(launch).nest;
        if (has_shared_tensors(draft.program, nest)) {
          blocks.emplace_back(draft.program, nest, point);
        } else {
          others += estimate(draft.program, {launch}, point);
        }
      }
    }
    return [costs](const Selection& settings) {
      const auto& [others, blocks] = costs.at(key_of(settings));
      double total = others;
      for (const SortCost& block : blocks) total += block.microseconds(settings.threads);
      return total;
    };
  }

  Launches launches(const Selection& settings, Program& program) const override {
    Launches all;
    RowWork work(program, nest_.rows, settings.threads, all);
    std::map<int, int> moved;
    for (const Phase& written : nest_.phases) {
      Phase phase = work.is_block() ? written : in_workspace(work, written, moved);
      if (const Expr ranked = phase.stores[0].value; ir::is_ranked(ranked->op)) {
        const Expr& places = phase.spread[0].extent;
        const Expr index = select(work, ranked, places, settings);
        for (Store& store : phase.stores) store.value = index;
        // The whole device copies an order out of the workspace, unless the block has more to do with it.
        if (nest_.phases.size() == 1 && !reads_shared(program, index)) {
          work.before({}, 1).add(phase);
          return all;
        }
      }
      work.add(phase);
    }
    work.finish();
    return all;
  }

  Nest nest_;
  std::map<Key, Draft> drafts_;
};

// Where `search`, of the step, may be what the source's `ranked` has become. Empty where there is nothing to say.
std::string advice_on(const Program& program, const Step& step, const ir::Statement& statement, const Expr& ranked,
                      const Expr& search) {
  if (ir::is_ranked(search->op)) {
    const Nest& nest = std::get<Nest>(step);
    const bool sorts_all = nest.phases.size() == 1 && same_value(nest.phases[0].spread[0].extent, search->extent()) &&
                           Bounds(program).most(search->extent()) > kMostRankedInBlock;
    const bool is_from_data = ir::any_node(
        ranked->place(), [](const Expr& part) { return part->op == ir::Op::Read || part->op == ir::Op::Scalar; });
    if (!sorts_all || !is_from_data || !same_value(program.with_fixed_sizes(ranked->extent()), search->extent()))
      return "";
    return at_line(ranked) +
           "whole rows are sorted, and the place comes from data; if it is small, say so, as in `min(place, 63)`";
  }
  // What stands for a ranked reduction that is no ranking keeps its index.
  if (search->id != ranked->id) return "";
  const bool changes = statement.kind != ir::Statement::Kind::Define && ir::reads_tensor(ranked, statement.target);
  return fmt::format("{}no sort: each place searches all the terms, because {}", at_line(ranked),
                     changes ? "the `for` changes them; rank a tensor that the loop does not write"
                             : "only data limits their number, or that of the rows; give each such bound as "
                               "`min(length, n)`, with a size n");
}

}  // namespace

void add_ranked(const Program& program, const Nest& nest, Families& families) {
  families.push_back(std::make_unique<RankedFamily>(program, nest));
}

void add_ranked_refusals(const Program& program, const Step& step, Refusals& refusals) {
  const std::vector<Expr> searches = nodes_of(as_nest(step), [&](const Expr& expr) {
    return ir::is_arg_reduction(expr->op) && Bounds(program).most(expr->extent()) > kManyTerms;
  });
  if (searches.empty()) return;
  for (const ir::Statement& statement : program.source().statements) {
    for_each_node(statement, [&](const Expr& expr) {
      for (const Expr& search : ir::is_ranked(expr->op) ? searches : std::vector<Expr>()) {
        const std::string advice = advice_on(program, step, statement, expr, search);
        if (!advice.empty() && std::ranges::count(refusals, advice) == 0) refusals.push_back(advice);
      }
    });
  }
}

}  // namespace tilewright::schedules
