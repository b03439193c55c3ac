#include "tuner/precompiled.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "compiler/error.h"
#include "tuner/failure.h"
#include "tuner/search/search.h"
#include "tuner/session/session.h"

namespace tilewright::tuner {
namespace {

struct Offer {
  Config config;
  std::string point;  // Empty for the variant without preconditions.
  double estimate_us = 0;
};

void compile_offers(Kernels& kernels, Store& store, const std::vector<Offer>& offers) {
  for (const Offer& offer : offers) kernels.request(offer.config);
  Stopwatch since_log;
  for (size_t i = 0; i < offers.size(); ++i) {
    const bool has_compiled = kernels.code(offers[i].config).has_value();
    stop_if_interrupted();
    if (has_compiled) {
      store.connection().execute("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?)",
                                 kernels.known().at(offers[i].config).id, offers[i].point, offers[i].estimate_us);
    }
    if (since_log.seconds() < 3) continue;
    spdlog::info("compiled {} of {}", i + 1, offers.size());
    since_log = {};
  }
  if (kernels.error_count() > 0) {
    spdlog::warn("{} candidates did not compile. {}", kernels.error_count(), kernels.first_error());
  }
}

class StoredCandidates final : public Candidates {
 public:
  StoredCandidates(const sqlite::Connection& database, const Problem& problem, const std::string& compiler) {
    const ir::Operator& op = problem.op;
    auto rows = database.query(R"(
        SELECT k.config, c.point, c.estimate_us FROM candidates c JOIN kernels k ON k.id = c.kernel
          JOIN problems p ON p.id = k.problem JOIN operators o ON o.id = p.operator
        WHERE (o.name, o.types, o.content, p.shape, p.target, p.atomics, p.compiler) = (?, ?, ?, ?, ?, ?, ?))",
                               op.name, types_text(op), content_key(op), shape_text(op.sizes, problem.sizes),
                               problem.target.name(), problem.allow_atomics, compiler);
    while (rows.step()) {
      const Config config = Config::parse(rows.text(0));
      all_.insert(config);
      if (rows.text(1).empty()) general_ = config;
      if (rows.text(1).empty() && !op.sizes.empty()) continue;
      estimates_[highest_corner(bind_sizes(op.sizes, parse_shape(rows.text(1))))][config] = rows.real(2);
    }
    if (estimates_.empty()) throw UserError("no candidates were compiled; run `tilewright tune --compile-only`");
  }

  std::vector<Config> ranked(int level, const SizePoint& point) const override {
    constexpr size_t kCounts[] = {1, 16, SIZE_MAX};
    return fastest(nearest(point), kCounts[level]);
  }

  std::vector<Config> neighbours(const Config& config, const SizePoint& point) const override {
    std::vector<Config> near = ranked(2, point);
    std::erase_if(near, [&](const Config& other) {
      return std::ranges::count_if(other.knobs, [&](const auto& knob) { return !matches(config, {{knob}}); }) != 1;
    });
    return near;
  }

  double estimate(const Config& config, const SizePoint& point) const override {
    const Times& known = nearest(point);
    return known.contains(config) ? known.at(config) : known.at(fastest(known, 1)[0]);
  }

  Config general() const override { return general_; }

  Config complete(const Config& partial) const override {
    const auto found = std::ranges::find_if(all_, [&](const Config& config) { return matches(config, partial); });
    if (found == all_.end()) throw UserError(fmt::format("no stored candidate has {}", partial.text()));
    return *found;
  }

  Compiled compile(const Config& /*config*/, const std::stop_token& /*stop*/) const override {
    throw std::runtime_error("its code is not in the database, and this program has no compiler");
  }

 private:
  const Times& nearest(const SizePoint& point) const {
    return std::ranges::min_element(estimates_, {}, [&](const auto& at) { return distance(at.first, point); })->second;
  }

  std::map<SizePoint, Times> estimates_;
  std::set<Config> all_;
  Config general_;
};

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
  compile_offers(kernels, store, offers);
  if (!job.wants_fallback || sizes.empty() || shard.index + 1 < shard.count) return;

  Kernels widest(job, widest_box(sizes.size()), source, store, pool);
  const std::vector<Config> configs = fallback_configs(job, widest.candidates());
  compile_offers(widest, store,
                 {{configs.front(), shape_text(sizes, legal_cells(job).back().point)}, {configs.back()}});
}

std::vector<Job> precompiled_jobs(const std::string& database) {
  const auto connection = open_for_reading(database);
  // Of a problem that several compilers have compiled, only the latest counts.
  auto rows = connection->query(R"(
      SELECT o.name, o.types, o.source, o.content, p.shape, p.target, p.atomics, p.compiler, max(p.id) AS latest
      FROM problems p JOIN operators o ON o.id = p.operator
      WHERE p.id IN (SELECT problem FROM kernels JOIN candidates ON kernel = id)
      GROUP BY o.name, o.types, p.shape, p.target, p.atomics ORDER BY latest)");
  std::vector<Job> jobs;
  while (rows.step()) {
    Job job{.subject = {{{database + ":" + rows.text(0), rows.text(2)}, rows.text(0)}, rows.text(1)}};
    const ir::Operator op = load_operator(job.subject.source, parse_type_bindings(job.subject.types));
    if (!op.sizes.empty() && rows.text(4) == shape_text(op.sizes, widest_box(op.sizes.size()))) continue;
    if (content_key(op) != rows.text(3)) {
      throw UserError(fmt::format("{}: {} was compiled by version {}; measure it with that version's program", database,
                                  op.name, rows.text(7)));
    }
    job.problem = {op, bind_sizes(op.sizes, parse_shape(rows.text(4))), Target::parse(rows.text(5)),
                   rows.integer(6) != 0};
    job.compiler = rows.text(7);
    jobs.push_back(std::move(job));
  }
  if (jobs.empty()) {
    throw UserError(database + " holds no candidates to measure; add them with `tilewright tune --compile-only`");
  }
  return jobs;
}

CandidateSource precompiled_source(const std::string& database, const Job& job) {
  return [database, compiler = job.compiler](const Problem& problem) {
    return std::make_shared<StoredCandidates>(*open_for_reading(database), problem, compiler);
  };
}

}  // namespace tilewright::tuner
