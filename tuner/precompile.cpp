#include "tuner/precompile.h"

#include <spdlog/spdlog.h>

#include "compiler/waits.h"
#include "tuner/common/interrupts.h"
#include "tuner/search/search.h"
#include "tuner/session/fallback.h"

namespace tilewright::tuner {
namespace {

struct Offer {
  Config config;
  std::string point;  // Empty for the variant without preconditions, and the siblings for views.
  double estimate_us = 0;
};

void compile_offers(Kernels& kernels, Store& store, const std::vector<Offer>& offers) {
  for (const Offer& offer : offers) kernels.request(offer.config);
  Stopwatch since_log;
  for (size_t i = 0; i < offers.size(); ++i) {
    const bool has_compiled = kernels.code(offers[i].config).has_value();
    stop_if_interrupted();
    if (has_compiled) store.add_candidate(kernels.id_of(offers[i].config), offers[i].point, offers[i].estimate_us);
    if (since_log.seconds() < 3) continue;
    spdlog::info("compiled {} of {}", i + 1, offers.size());
    since_log = {};
  }
  if (kernels.error_count() > 0) {
    spdlog::warn("{} candidates did not compile. {}", kernels.error_count(), kernels.first_error());
  }
}

}  // namespace

void precompile(const Job& job, const CandidateSource& source, size_t limit, const RunOptions& options,
                const Shard& shard) {
  spdlog::info("compiling {} for {}", job.title(), job.problem.target.name());
  const std::vector<std::string>& sizes = job.problem.op.sizes;
  Store store(options.database);
  CompilePool pool(options.compile_threads);
  Kernels kernels(job, job.problem.sizes, source, store, pool);
  const Candidates& candidates = kernels.candidates();
  std::vector<Offer> offers = {{candidates.general(), "", std::numeric_limits<float>::max()}};
  for (const Cell& cell : legal_cells(job)) {
    if (!cell.is_anchor) continue;
    for (const Config& restriction : job.restrictions) {
      Search search(candidates, cell.point, job.level, job.is_exhaustive ? Effort::Exhaustive : Effort::Normal,
                    restriction);
      std::vector<Config> configs;
      for (size_t left = job.is_exhaustive ? SIZE_MAX : limit; !(configs = search.propose(left)).empty();
           left -= configs.size()) {
        for (const Config& config : configs) {
          offers.push_back({config, shape_text(sizes, cell.point), candidates.estimate(config, cell.point)});
        }
      }
    }
  }
  shard.keep_share(offers, [](const Offer& offer) { return offer.config.text(); });
  // Any of them may win, and the machine that measures cannot compile.
  for (const Offer& offer : job.is_piece() ? std::vector<Offer>() : offers) {
    for (const Config& sibling : candidates.for_views(with_waits(offer.config, {}))) offers.push_back({sibling});
  }
  compile_offers(kernels, store, offers);
  if (!job.wants_fallback || sizes.empty() || shard.index + 1 < shard.count) return;

  Kernels widest(job, widest_box(sizes.size()), source, store, pool);
  const std::vector<Config> configs = fallback_configs(job, widest.candidates());
  compile_offers(widest, store,
                 {{configs.front(), shape_text(sizes, legal_cells(job).back().point)}, {configs.back()}});
}

}  // namespace tilewright::tuner
