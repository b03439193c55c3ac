#include "tuner/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "tuner/common/version.h"
#include "tuner/database/models.h"
#include "tuner/database/table.h"
#include "tuner/input/shape.h"
#include "tuner/report/charts.h"
#include "tuner/report/model_profile.h"

namespace tilewright::tuner {
namespace {

constexpr const char* kStyle = R"css(
body { font: 15px/1.45 sans-serif; color: #222; background: white; max-width: 1180px; margin: 2em auto; padding: 0 1em }
h2 { margin: 2em 0 0.2em; padding-top: 0.8em; border-top: 1px solid #ccc; overflow-wrap: anywhere }
p { color: #555; margin: 0.2em 0 1em }
p.warning { color: #a31515; font-weight: bold }
.scroll { overflow-x: auto; margin-bottom: 1em }
table { border-collapse: collapse; font-size: 13px }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #e4e4e4; white-space: nowrap }
td:last-child { white-space: normal; overflow-wrap: anywhere; min-width: 24em }
td.number { text-align: right; font-variant-numeric: tabular-nums }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 460px), 1fr)); gap: 1em }
)css";

std::string html_table(const Table& table) {
  if (table.rows.empty()) return "";
  std::string html = R"(<div class="scroll"><table><tr>)";
  for (const std::string& column : table.columns) html += fmt::format("<th>{}</th>", escape_html(column));
  for (const std::vector<Value>& row : table.rows) {
    html += "</tr>\n<tr>";
    for (const Value& value : row) {
      html += fmt::format("<td{}>{}</td>", std::holds_alternative<std::string>(value) ? "" : R"( class="number")",
                          escape_html(display(value)));
    }
  }
  return html + "</tr></table></div>\n";
}

std::string trial_summary(const sqlite::Connection& database, int64_t tuning) {
  std::vector<std::string> parts;
  auto counts = database.query(R"(
      SELECT count(*), status || coalesce(' while the GPU was ' || disturbance, '') AS kind FROM results WHERE tuning = ?
      GROUP BY kind ORDER BY 1 DESC)",
                               tuning);
  while (counts.step()) parts.push_back(fmt::format("{} {}", counts.integer(0), counts.text(1)));
  return parts.empty() ? "" : fmt::format(" Trials: {}.", fmt::join(parts, ", "));
}

// The launches of the winner that disappoints most, or else of the one that takes longest.
std::string explanation(const std::vector<Winner>& winners, const Explainer& explainer) {
  if (winners.empty()) return "";
  const Winner* slow = most_disappointing(winners);
  std::string html = slow ? fmt::format("<p class=\"warning\">{}</p>\n", escape_html(describe_slowness(*slow))) : "";
  const Winner& shown = slow ? *slow : *std::ranges::max_element(winners, {}, &Winner::p50_us);
  const std::vector<LaunchSummary> launches = launches_of(shown, explainer);
  if (launches.empty()) return html;
  return fmt::format("{}<p>The launches of the winner for {}:</p>\n{}", html,
                     shown.interval.empty() ? "its one size" : escape_html(shown.interval),
                     html_table(launch_table(launches)));
}

std::string model_body(const sqlite::Connection& database, const plan::Model& model, const Winner& stored,
                       const Explainer& explainer) {
  const SizePoint largest = highest_corner(parse_box(model.signature.sizes, stored.interval));
  const ModelProfile profile(model, largest, stored_profiler(database, stored.target, explainer));
  return fmt::format("<p>{}. Each has a section below.</p>\n{}", escape_html(profile.summary()),
                     html_table(profile.pieces()));
}

std::string section_body(const sqlite::Connection& database, int64_t tuning, const Explainer& explainer) {
  const std::vector<Winner> winners = winners_of_tunings(database, {tuning});
  if (const std::optional<plan::Model> model = read_model(database, tuning))
    return model_body(database, *model, winners.at(0), explainer);
  Table table = table_of(database.query(R"(
      SELECT 'K' || dense_rank() OVER (ORDER BY first_use) AS kernel, shape AS interval, p50_us AS "µs",
        gbps AS "GB/s", tflops AS "TFLOP/s", NULL AS "% of roofline", registers, config
      FROM (SELECT *, min(position) OVER (PARTITION BY kernel) AS first_use FROM winners WHERE tuning = ?)
      ORDER BY position)",
                                        tuning));
  const auto share = std::ranges::find(table.columns, "% of roofline") - table.columns.begin();
  for (size_t i = 0; i < winners.size(); ++i) {
    if (winners[i].roofline_percent) table.rows[i][share] = *winners[i].roofline_percent;
  }
  std::string html = html_table(table) + explanation(winners, explainer) + R"(<div class="plots">)";
  for (const Plot& plot : charts_for(database, tuning)) html += plot.svg();
  return html + "</div>\n";
}

}  // namespace

std::string html_report(const sqlite::Connection& database, const Explainer& explainer) {
  const sqlite::Transaction snapshot(database, sqlite::Transaction::Kind::Read);
  // Each use of the view looks at every tuning. This copy hides it until the snapshot ends, and likewise the
  // temporary view that an earlier format has.
  database.execute_script(R"(
      CREATE TEMP TABLE copied AS SELECT * FROM winners; CREATE INDEX temp.i ON copied (tuning);
      DROP VIEW IF EXISTS temp.winners; CREATE TEMP VIEW winners AS SELECT * FROM copied)");
  // Of each problem on each device, the tuning that is dispatched, or else the one that is under way.
  auto tunings = database.query(fmt::format(R"(
      SELECT t.id, o.name || iif(o.types = '', '', '<' || o.types || '>') || ' ' || p.shape, p.target, d.model, t.method,
        p.compiler, t.decided_at, max(coalesce(t.decided_at, 0))
      FROM tunings t JOIN problems p ON p.id = t.problem JOIN operators o ON o.id = p.operator
        JOIN devices d ON d.id = t.device
      WHERE t.decided_at IS NULL OR t.id IN (SELECT tuning FROM current_tunings)
      GROUP BY t.problem, t.device ORDER BY {}, o.name, o.types, p.shape, d.model)",
                                            is_piece_sql("o.name")));
  std::string contents;
  std::string sections;
  while (tunings.step()) {
    const int64_t id = tunings.integer(0);
    const std::string title = escape_html(tunings.text(1));
    const bool is_model = tunings.text(4) == kModelMethod;
    const std::string kind =
        is_model ? "A model for " + tunings.text(2)
                 : fmt::format("{} on {}, timed by {}", tunings.text(2), tunings.text(3), tunings.text(4));
    const std::string facts = fmt::format("{}. Compiler {}{}.{}{}", kind, tunings.text(5),
                                          tunings.text(5) == compiler_version() ? "" : ", which is not this one",
                                          tunings.is_null(6) ? " Unfinished." : "", trial_summary(database, id));
    contents +=
        fmt::format(R"(<li><a href="#t{}">{}</a> on {}</li>)", id, title, escape_html(tunings.text(is_model ? 2 : 3)));
    sections += fmt::format("<h2 id=\"t{}\">{}</h2>\n<p>{}</p>\n{}", id, title, escape_html(facts),
                            section_body(database, id, explainer));
  }
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: Tilewright report</title><style>{1}</style></head>
<body><h1>{0}</h1>
<p>{2}</p>
<ul>{3}</ul>
{4}</body></html>
)",
      escape_html(std::filesystem::path(database.name()).filename().string()), kStyle,
      sections.empty() ? "Nothing has been measured yet." : "Point at a dot or a band to see its kernel.", contents,
      sections);
}

}  // namespace tilewright::tuner
