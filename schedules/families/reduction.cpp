// Reductions and their consumers. `rows` runs lanes along each reduction; `columns` runs them across the results,
// and serves any nest at all. `parts` splits a reduction over blocks. Their `online_` forms take a sum in the
// same pass as the totals that it uses.
#include <algorithm>
#include <map>
#include <utility>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "schedules/common/machine.h"
#include "schedules/families/families.h"
#include "schedules/families/split_reductions.h"
#include "schedules/families/tiled_family.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

constexpr int kLargestCluster = 8;
constexpr double kMaxPartialResults = 0x1p27;

// Shorter rows stay in a cluster's registers, or in the cache, from pass to pass.
constexpr int64_t kShortestOnlineRow = (1 << 17) + 1;
constexpr int64_t kShortestOnlineColumn = 1 << 13;

int64_t longest_reduction(const Program& program, const Nest& nest) {
  Bounds bounds(program);
  bounds.bind(nest.rows);
  int64_t longest = 0;
  for (const ir::Expr& reduction : row_reductions(program, nest))
    longest = std::max(longest, bounds.most(reduction->extent()));
  return longest;
}

bool saves_a_pass(const Program& program, const Nest& nest) {
  const auto launches = [&](bool is_online) {
    Program scratch = program;
    return split_reductions(scratch, nest, 2, true, is_online).size();
  };
  return launches(true) < launches(false);
}

// The launch that walks long rows again for their results. It takes most of the time, so it follows the knobs too.
class ResultsPass {
 public:
  ResultsPass(const Program& program, const TiledNest& usual) : usual_(usual), rules_(program, usual.nest) {}

  const Nest& nest() const { return usual_.nest; }

  Tiling tiling_for(const Tiling& knobs) const {
    constexpr int kThreads = 128;
    const Tiling wanted{.vector = knobs.vector, .lanes = kThreads, .threads = kThreads, .unroll = knobs.unroll};
    return rules_.objection(wanted) ? usual_.tiling : wanted;
  }

  // Weights that all rows share, but that are too large to stay in the cache, are read again for each thread's rows.
  double bytes_for_each_row(const Program& program, const SizePoint& point) const {
    constexpr double kCachedBytes = 4 << 20;
    if (nest().rows.size() < 2) return 0;
    Bounds bounds(program, point);
    const ir::Loop& row = nest().rows.end()[-2];
    double bytes = 0;
    for (const ir::Expr& read : nodes_of(nest(), is_read)) {
      const ir::Tensor& tensor = program.tensor(read->id);
      if (!ir::uses_index(read, row.index)) bytes += bounds.most(tensor.shape) * unit_bytes(tensor.type);
    }
    return bytes > kCachedBytes ? bytes * static_cast<double>(bounds.most(row.extent)) : 0;
  }

 private:
  TiledNest usual_;
  TilingRules rules_;
};

bool has_results_pass(const Program& program, const Nest& nest, bool along, bool is_online) {
  return along && is_online && !program.target.is_host() && !nest.phases.back().spread.empty();
}

class ReductionFamily : public TiledFamily {
 public:
  ReductionFamily(const Program& program, const Nest& nest, bool along, bool is_online)
      : TiledFamily(std::string(is_online ? "online_" : "") + (along ? "rows" : "columns"), program, nest, along),
        is_online_(is_online) {
    Bounds bounds(program);
    const int64_t longest = longest_reduction(program, nest);
    Knob<Tiling> parts{"parts", &Tiling::parts, is_online ? std::vector<int>() : std::vector{1}};
    for (int count : {2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512, 1024}) {
      if (is_online && count < kLargestCluster) continue;
      const bool in_cluster = along && !is_online && program.target.capability >= 90 && count <= kLargestCluster;
      const bool is_long_enough = count <= kLargestCluster || longest >= int64_t{count} * (along ? 256 : 8);
      if (!in_cluster && (!is_long_enough || bounds.most(extents_of(nest.rows)) * count > kMaxPartialResults)) continue;
      parts.values.push_back(count);
      if (!in_cluster) splits_.try_emplace(count, program, nest, count, along, is_online);
    }
    knobs_.push_back(parts);
    if (has_results_pass(program, nest, along, is_online)) knobs_.push_back({"unroll", &Tiling::unroll, {1, 2, 4}});
  }

 private:
  struct Split {
    Split(Program original, const Nest& nest, int parts, bool along, bool is_online) : program(std::move(original)) {
      for (SplitNest& launch : split_reductions(program, nest, parts, along, is_online)) {
        if (launch.is_partial) {
          rules.emplace_back(program, launch.nest);
          partials.push_back(launch.nest);
        } else {
          others.push_back(launch_of(program, launch.nest));
        }
      }
      if (!has_results_pass(program, nest, along, is_online)) return;
      results.emplace(program, std::get<TiledNest>(others.back()));
      others.pop_back();
    }

    Program program;
    std::vector<Nest> partials;
    std::vector<TilingRules> rules;
    Launches others;
    std::optional<ResultsPass> results;
  };

  static Tiling for_one_part(Tiling tiling) {
    tiling.parts = 1;
    if (tiling.along) tiling.unroll = 1;
    return tiling;
  }

  const char* object_to(const Tiling& tiling) const override {
    if (!splits_.contains(tiling.parts)) return TiledFamily::object_to(tiling);
    const auto& rules = splits_.at(tiling.parts).rules;
    const auto objects =
        std::ranges::find_if(rules, [&](const TilingRules& one) { return one.objection(for_one_part(tiling)); });
    return objects == rules.end() ? nullptr : objects->objection(for_one_part(tiling));
  }

  Model model_at(const SizePoint& point) const override {
    std::map<int, std::pair<double, std::vector<TilingCost>>> costs;
    for (const auto& [parts, split] : splits_) {
      costs[parts].first = estimate(split.program, split.others, point);
      for (const Nest& partial : split.partials) costs[parts].second.emplace_back(split.program, partial, point);
    }
    std::map<int, std::pair<TilingCost, double>> results;
    for (const auto& [parts, split] : splits_) {
      if (!split.results) continue;
      const double bytes = split.results->bytes_for_each_row(split.program, point);
      results.try_emplace(parts, TilingCost(split.program, split.results->nest(), point),
                          0.5 * bytes / Machine(program_.target).bytes_per_microsecond);
    }
    return [this, costs, results, whole = TiledFamily::model_at(point)](const Tiling& tiling) {
      if (!costs.contains(tiling.parts)) return whole(tiling);
      double total = costs.at(tiling.parts).first;
      for (const TilingCost& partial : costs.at(tiling.parts).second)
        total += partial.microseconds(for_one_part(tiling));
      if (!results.contains(tiling.parts)) return total;
      const auto& [cost, rereading] = results.at(tiling.parts);
      const Tiling last = splits_.at(tiling.parts).results->tiling_for(tiling);
      return total + cost.microseconds(last) + rereading / last.unroll;
    };
  }

  Launches launches(const Tiling& tiling, Program& program) const override {
    if (!splits_.contains(tiling.parts)) return TiledFamily::launches(tiling, program);
    Launches all;
    for (const SplitNest& launch : split_reductions(program, nest_, tiling.parts, tiling.along != 0, is_online_)) {
      all.push_back(launch.is_partial ? Launch{TiledNest{launch.nest, for_one_part(tiling)}}
                                      : launch_of(program, launch.nest));
    }
    if (const auto& results = splits_.at(tiling.parts).results)
      std::get<TiledNest>(all.back()).tiling = results->tiling_for(tiling);
    return all;
  }

  bool is_online_;
  std::map<int, Split> splits_;
};

}  // namespace

void add_reductions(const Program& program, const Nest& nest, Families& families) {
  if (shareable_loops(program, nest).empty()) return;
  for (bool along : {true, false}) families.push_back(std::make_unique<ReductionFamily>(program, nest, along, false));
  const int64_t longest = longest_reduction(program, nest);
  if (longest < kShortestOnlineColumn || !saves_a_pass(program, nest)) return;
  if (longest >= kShortestOnlineRow) families.push_back(std::make_unique<ReductionFamily>(program, nest, true, true));
  const auto runs_across = [&](const ir::Expr& read) {
    const auto is_term = [&](const ir::Expr& total) { return ir::uses_index(read, total->id); };
    return is_read(read) && is_contiguous(program, read, nest.rows.back().index) &&
           std::ranges::any_of(row_reductions(program, nest), is_term);
  };
  if (!nest.rows.empty() && ir::any_node(expressions_of(nest), runs_across))
    families.push_back(std::make_unique<ReductionFamily>(program, nest, false, true));
}

}  // namespace tilewright::schedules
