#include "tuner/precompiled.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "compiler/error.h"
#include "tuner/common/keys.h"
#include "tuner/database/store.h"
#include "tuner/input/shape.h"
#include "tuner/search/times.h"

namespace tilewright::tuner {
namespace {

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
      if (config.knobs.contains(kViewsKnob) && rows.text(1).empty()) {
        siblings_.insert(config);
        continue;
      }
      all_.insert(config);
      // Without sizes every point is empty, and only its estimate, the highest there is, tells the general one.
      if (rows.text(1).empty() && (!op.sizes.empty() || rows.real(2) >= std::numeric_limits<float>::max()))
        general_ = config;
      if (rows.text(1).empty() && !op.sizes.empty()) continue;
      estimates_[highest_corner(parse_box(op.sizes, rows.text(1)))][config] = rows.real(2);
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
    return known.contains(config) ? known.at(config) : best_of(known);
  }

  Config general() const override { return general_; }

  std::vector<Config> for_views(const Config& config) const override {
    std::vector<Config> found;
    for (const char* kind : kViewKinds) {
      if (const Config sibling = config.with(kViewsKnob, kind); sibling != config && siblings_.contains(sibling))
        found.push_back(sibling);
    }
    return found;
  }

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
  std::set<Config> siblings_;  // For views.
  Config general_;
};

}  // namespace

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
    const ir::Operator op = job.subject.load();
    if (!op.sizes.empty() && rows.text(4) == shape_text(op.sizes, widest_box(op.sizes.size()))) continue;
    if (content_key(op) != rows.text(3)) {
      throw UserError(fmt::format("{}: {} was compiled by version {}; measure it with that version's program", database,
                                  op.name, rows.text(7)));
    }
    job.problem = {op, parse_box(op.sizes, rows.text(4)), Target::parse(rows.text(5)), rows.integer(6) != 0};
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
