#include "tuner/database/winners.h"

#include <fmt/format.h>

#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

std::vector<Winner> winners_where(const sqlite::Connection& database, std::string_view condition,
                                  const auto&... values) {
  auto rows = database.query(fmt::format(R"(
      SELECT w.tuning, o.name, o.source, o.types, p.shape, p.target, d.processors, p.atomics, w.shape, w.timed_at,
        w.config, w.p50_us, {}
      FROM winners w JOIN tunings t ON t.id = w.tuning JOIN problems p ON p.id = t.problem
        JOIN operators o ON o.id = p.operator JOIN devices d ON d.id = t.device JOIN intervals i ON i.id = w.interval
        LEFT JOIN points x ON x.id = i.point
      WHERE {} ORDER BY w.decided_at DESC, w.tuning, w.position)",
                                         roofline_percent_sql("w.p50_us"), condition),
                             values...);
  std::vector<Winner> winners;
  while (rows.step()) {
    const std::string name = rows.text(1);
    Target target = Target::parse(rows.text(5));
    target.processors = static_cast<int>(rows.integer(6));
    winners.push_back({rows.integer(0),
                       {{{database.name() + ":" + name, rows.text(2)}, name}, rows.text(3)},
                       rows.text(4),
                       target,
                       rows.integer(7) != 0,
                       rows.text(8),
                       rows.text(9),
                       Config::parse(rows.text(10)),
                       rows.real(11),
                       rows.is_null(12) ? std::nullopt : std::optional(rows.real(12))});
  }
  return winners;
}

}  // namespace

std::string Winner::title() const {
  return subject.source.name + (subject.types.empty() ? "" : "<" + subject.types + ">");
}

Problem Winner::problem(const ir::Operator& op) const {
  return {op, parse_box(op.sizes, problem_shape), target, allow_atomics};
}

std::vector<Winner> winners_of_tunings(const sqlite::Connection& database, const std::vector<int64_t>& tunings) {
  return winners_where(database, fmt::format("w.tuning IN ({})", fmt::join(tunings, ",")));
}

std::vector<Winner> winners_of_operator(const sqlite::Connection& database, const std::string& name,
                                        const std::string& types) {
  return winners_where(database, "w.operator = ? AND w.types = ?", name, types);
}

std::string roofline_percent_sql(std::string_view microseconds) {
  // How many times slower than 16-bit floats. The cards between Ampere and Hopper have few units for f64.
  constexpr std::string_view kSlowness =
      "CASE x.precision WHEN 'tf32' THEN 2 WHEN 'f32' THEN iif(d.target IN ('sm_80', 'sm_90a'), 16, 4) "
      "WHEN 'f64' THEN iif(d.target IN ('sm_80', 'sm_90a'), 16, 256) ELSE 1 END";
  return fmt::format("100 * max(x.bytes / d.peak_gbps / 1e3, coalesce(x.flops * {} / d.peak_tflops / 1e6, 0)) / {}",
                     kSlowness, microseconds);
}

}  // namespace tilewright::tuner
