#include "tuner/report/explanation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "compiler/language/builtins.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

// A shorter kernel's time goes mostly to its launch and to latency, which the roofline leaves out.
constexpr double kLeastMicroseconds = 20;
constexpr double kLeastPercent = 20;
constexpr size_t kMostAdviceInAWarning = 4;

// That of the slowest launches first.
std::string advice_in_brief(std::vector<LaunchSummary> launches) {
  std::ranges::sort(launches, std::greater(), &LaunchSummary::estimate_us);
  std::string text;
  size_t count = 0;
  for (const LaunchSummary& launch : launches) {
    for (const std::string& advice : launch.advice) {
      if (count++ < kMostAdviceInAWarning) text += "\n  " + advice;
    }
  }
  return text;
}

std::string command_to_explain(const Winner& winner, const std::string& database) {
  const OperatorSource& source = winner.subject.source;
  const std::string written = forward_of(source).name;
  const bool is_hidden_by_builtin =
      language::is_reserved_name(written) && find_operator(written).source.text != source.source.text;
  return fmt::format("tilewright explain {}{} --db {}{}{}", is_hidden_by_builtin ? "FILE.tw:" : "", source.name,
                     database, winner.timed_at.empty() ? "" : " --shape " + winner.timed_at,
                     winner.subject.types.empty() ? "" : " --type " + winner.subject.types);
}

}  // namespace

Table launch_table(const std::vector<LaunchSummary>& launches) {
  Table table{
      {"launch", "step", "lines", "family", "tensor_cores", "writes", "workspace_bytes", "estimate_us", "advice"}};
  for (const LaunchSummary& launch : launches) {
    table.rows.push_back({std::ssize(table.rows) + 1, int64_t{launch.step},
                          fmt::to_string(fmt::join(launch.lines, ",")), launch.family, launch.tensor_cores,
                          fmt::to_string(fmt::join(launch.writes, ",")), launch.workspace_bytes, launch.estimate_us,
                          fmt::to_string(fmt::join(launch.advice, " | "))});
  }
  return table;
}

std::vector<LaunchSummary> launches_of(const Winner& winner, const Explainer& explainer) {
  if (!explainer || winner.subject.source.source.text.empty()) return {};
  try {
    const ir::Operator op = winner.subject.load();
    const Box at = parse_box(op.sizes, winner.timed_at.empty() ? winner.interval : winner.timed_at);
    return explainer(winner.problem(op), winner.config, highest_corner(at));
  } catch (const std::exception& error) {
    spdlog::warn("{} cannot be explained: {}", winner.title(), error.what());
    return {};
  }
}

const Winner* most_disappointing(const std::vector<Winner>& winners) {
  const Winner* worst = nullptr;
  for (const Winner& winner : winners) {
    const bool is_slow = winner.p50_us > kLeastMicroseconds && winner.roofline_percent.value_or(100) < kLeastPercent;
    if (is_slow && (!worst || winner.p50_us > worst->p50_us)) worst = &winner;
  }
  return worst;
}

std::string describe_slowness(const Winner& winner) {
  return fmt::format("{} {} takes {} us, and reaches only {:.2g}% of the roofline.", winner.title(), winner.timed_at,
                     display(winner.p50_us), *winner.roofline_percent);
}

void log_rooflines(const sqlite::Connection& database, const std::vector<int64_t>& tunings,
                   const Explainer& explainer) {
  std::map<int64_t, std::vector<Winner>> by_tuning;
  for (Winner& winner : winners_of_tunings(database, tunings)) {
    if (winner.roofline_percent) by_tuning[winner.tuning].push_back(std::move(winner));
  }
  for (const auto& [tuning, winners] : by_tuning) {
    if (const Winner* slow = most_disappointing(winners)) {
      spdlog::warn("{}{}\n  For each launch: {}", describe_slowness(*slow),
                   advice_in_brief(launches_of(*slow, explainer)), command_to_explain(*slow, database.name()));
      continue;
    }
    const auto [least, most] = std::ranges::minmax(winners, {}, &Winner::roofline_percent);
    spdlog::info("{} {} reaches {}{:.3g}% of the roofline", most.title(), most.problem_shape,
                 winners.size() > 1 ? fmt::format("{:.3g}% to ", *least.roofline_percent) : "", *most.roofline_percent);
  }
}

}  // namespace tilewright::tuner
