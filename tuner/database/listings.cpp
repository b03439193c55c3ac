#include "tuner/database/listings.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "tuner/common/version.h"
#include "tuner/database/models.h"
#include "tuner/database/winners.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

constexpr int kRunnersUp = 4;

void check_known(const sqlite::Connection& database, const std::string& name) {
  if (name.empty() || database.query_integer("SELECT 1 FROM operators WHERE name = ?", name)) return;
  auto names = database.query("SELECT coalesce(group_concat(DISTINCT name), 'nothing') FROM operators WHERE NOT " +
                              is_piece_sql("name"));
  names.step();
  throw UserError(fmt::format("{} has no operator '{}'; it holds {}", database.name(), name, names.text(0)));
}

// SQL for whether the operator in `column` is the one that ?1 names, or a piece of that model. All are, for no name.
std::string is_named(std::string_view column) {
  return fmt::format("(?1 IN ('', {0}) OR {0} IN (SELECT piece FROM ({1}) WHERE model = ?1))", column, pieces_sql());
}

bool overlaps(const SizeBindings& interval, const SizeBindings& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& size) {
    const auto found = interval.find(size.first);
    return found != interval.end() && found->second.min <= size.second.max && size.second.min <= found->second.max;
  });
}

}  // namespace

Table list_tunings(const sqlite::Connection& database, const std::string& name) {
  check_known(database, name);
  return table_of(database.query(fmt::format(R"(
      SELECT o.name AS operator, o.types, p.shape, p.target, d.model AS device, t.method,
        (SELECT count(*) FROM kernels WHERE problem = p.id) AS kernels,
        (SELECT count(*) FROM points x JOIN trials ON point = x.id WHERE x.tuning = t.id) AS trials,
        (SELECT count(*) FROM intervals WHERE tuning = t.id AND tuned) AS intervals,
        CASE WHEN t.id IS NULL THEN 'compiled' WHEN t.decided_at IS NULL THEN 'unfinished'
          WHEN o.id NOT IN (SELECT operator FROM current_tunings) THEN 'stale: operator changed'
          WHEN t.id NOT IN (SELECT tuning FROM current_tunings) THEN 'superseded'
          WHEN p.compiler != ?2 THEN 'stale: other compiler' ELSE 'current' END AS state,
        datetime(t.decided_at / 1000000, 'unixepoch') AS tuned_at
      FROM problems p JOIN operators o ON o.id = p.operator LEFT JOIN tunings t ON t.problem = p.id
        LEFT JOIN devices d ON d.id = t.device
      WHERE {} AND (t.id IS NOT NULL OR
        p.id IN (SELECT problem FROM kernels JOIN candidates ON kernel = id) AND p.shape NOT LIKE '%=0..' || ?3)
      ORDER BY {}, o.name, o.types, p.target, d.model, p.shape, t.decided_at)",
                                             is_named("o.name"), is_piece_sql("o.name")),
                                 name, compiler_version(), plan::kMaxExtent));
}

Table list_winners(const sqlite::Connection& database, const std::string& name) {
  check_known(database, name);
  return table_of(database.query(fmt::format(R"(
      SELECT operator, types, target, device, shape, p50_us, timed_at, method, config FROM winners
      WHERE {} ORDER BY {}, operator, types, target, device, decided_at DESC, position)",
                                             is_named("operator"), is_piece_sql("operator")),
                                 name));
}

Table list_winners_of(const sqlite::Connection& database, const std::vector<int64_t>& tunings) {
  return table_of(database.query(fmt::format(R"(
      SELECT w.operator, types, w.shape, w.method, w.p50_us, timed_at, gbps, tflops, config, {} AS roofline_percent
      FROM winners w JOIN tunings t ON t.id = w.tuning JOIN devices d ON d.id = t.device
        JOIN intervals i ON i.id = w.interval LEFT JOIN points x ON x.id = i.point
      WHERE w.tuning IN ({}) ORDER BY w.decided_at, w.position)",
                                             roofline_percent_sql("w.p50_us"), fmt::join(tunings, ","))));
}

Table explain_winners(const sqlite::Connection& database, const std::string& name, const std::string& shape) {
  check_known(database, name);
  // A kernel's time is its latest at the point, so that of the finals where it reached them.
  // Only the index of the trials is scanned.
  Table table = table_of(database.query(fmt::format(R"(
      WITH latest AS (
        SELECT w.operator, w.types, w.device, w.shape, w.timed_at, w.decided_at, w.position, i.id AS interval, w.tuning,
          r.kernel, r.kernel = w.kernel AS won, w.p50_us AS winner_us, i.point, r.phase, r.p20_us, r.p50_us, r.p80_us
        FROM winners w JOIN intervals i ON i.id = w.interval LEFT JOIN trials r ON r.id IN (
          SELECT (SELECT id FROM trials WHERE (point, kernel) = (tried.point, tried.kernel) AND p50_us NOTNULL
                  ORDER BY finished_at DESC LIMIT 1)
          FROM trials tried WHERE tried.point = i.point GROUP BY tried.kernel)
        WHERE {}),
      ranked AS (
        SELECT *, row_number() OVER (PARTITION BY interval ORDER BY won DESC, phase, p50_us) AS place,
          coalesce(p50_us, winner_us) AS us FROM latest)
      SELECT r.operator, r.types, r.device, r.shape, r.timed_at, iif(place = 1, 'winner', 'runner-up') AS rank, r.phase,
        p20_us, us AS p50_us, p80_us, us / winner_us AS slowdown, x.bytes / us / 1e3 AS gbps,
        x.flops / us / 1e6 AS tflops,
        {} AS roofline_percent,
        k.launches, k.registers, k.spill_bytes, k.shared_bytes, k.config
      FROM ranked r JOIN tunings t ON t.id = r.tuning JOIN devices d ON d.id = t.device
        LEFT JOIN points x ON x.id = r.point JOIN variants v ON v.interval = r.interval AND v.position = 0
        JOIN kernels k ON k.id = coalesce(r.kernel, v.kernel)
      WHERE place <= 1 + ?2 ORDER BY r.operator, r.types, r.device, r.decided_at DESC, r.position, place)",
                                                    is_named("w.operator"), roofline_percent_sql("us")),
                                        name, kRunnersUp));
  const SizeBindings wanted = parse_shape(shape);
  const size_t column = std::ranges::find(table.columns, "shape") - table.columns.begin();
  std::set<std::string> sizes;
  const bool has_winners = !table.rows.empty();
  std::erase_if(table.rows, [&](const auto& row) {
    const SizeBindings interval = parse_shape(display(row[column]));
    for (const auto& [size, range] : interval) sizes.insert(size);
    return !overlaps(interval, wanted);
  });
  for (const auto& [size, range] : wanted) {
    if (sizes.contains(size)) continue;
    spdlog::warn("--shape: no winner has a size '{}'; they have {}", size, fmt::join(sizes, ", "));
    return table;
  }
  if (has_winners && table.rows.empty()) spdlog::warn("--shape: no interval holds {}; `db best` lists them", shape);
  return table;
}

Table list_trials(const sqlite::Connection& database, const std::string& name) {
  check_known(database, name);
  return table_of(database.query(fmt::format(R"(
      SELECT operator, shape, method, phase, status, p50_us, samples, registers, spill_bytes, config, message, judged
      FROM (
        SELECT operator, shape, method, phase, status, p50_us, samples, registers, spill_bytes, config, message, judged,
          point FROM results
        UNION ALL
        SELECT o.name, p.shape, NULL, 'compile', 'failed', NULL, NULL, NULL, NULL, k.config, k.error, NULL, NULL
        FROM kernels k JOIN problems p ON p.id = k.problem JOIN operators o ON o.id = p.operator WHERE k.error NOTNULL)
      WHERE {} ORDER BY operator, point NULLS LAST, phase, p50_us NULLS LAST)",
                                             is_named("operator")),
                                 name));
}

void warn_if_stale(const sqlite::Connection& database, const std::string& name) {
  auto stale = database.query(fmt::format(R"(
      SELECT group_concat(DISTINCT operator), group_concat(DISTINCT compiler) FROM winners
      WHERE ?1 IN (iif({}, NULL, ''), operator) AND compiler != ?2)",
                                          is_piece_sql("operator")),
                              name, compiler_version());
  if (!stale.step() || stale.is_null(0)) return;
  spdlog::warn("{} was tuned with compiler {}, and this is {}: those kernels still run, but tune again to renew them",
               stale.text(0), stale.text(1), compiler_version());
}

}  // namespace tilewright::tuner
