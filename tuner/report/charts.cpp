#include "tuner/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/config.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

using Scale = decltype(Plot::Axis::scale);
using Style = decltype(Plot::Series::style);

constexpr size_t kMaxDots = 1500;
constexpr const char* kLatency = "latency (µs)";

std::string note_for(double microseconds, const std::string& shape, const std::string& config) {
  return fmt::format("{:.2f} µs at {}\n{}", microseconds, shape, config);
}

// Where the search did the most.
std::string busiest_point(const sqlite::Connection& database, int64_t tuning) {
  auto row = database.query(R"(
      SELECT shape FROM points x WHERE tuning = ?
      ORDER BY (SELECT count(*) FROM trials WHERE point = x.id AND phase = 'search') DESC, bytes DESC LIMIT 1)",
                            tuning);
  return row.step() ? row.text(0) : "";
}

// A plot for each knob called `parts`: the best time with each of its values.
std::vector<Plot> against_parts(const sqlite::Connection& database, int64_t tuning, const std::string& shape) {
  std::map<std::string, std::map<std::string, std::map<double, Plot::Point>>> best;  // By knob, method and value.
  auto rows = database.query(R"(
      SELECT r.method, r.config, r.p50_us FROM tunings mine
        JOIN tunings t ON (t.problem, t.device, t.prefetch, t.inputs) = (mine.problem, mine.device, mine.prefetch, mine.inputs)
        JOIN results r ON r.tuning = t.id
      WHERE mine.id = ? AND r.shape = ? AND r.phase = 'search' AND r.p50_us NOTNULL ORDER BY r.p50_us)",
                             tuning, shape);
  while (rows.step()) {
    for (const auto& [knob, value] : Config::parse(rows.text(1)).knobs) {
      if (knob != "parts" && !knob.ends_with(".parts")) continue;
      const double parts = std::strtod(value.c_str(), nullptr);
      best[knob][rows.text(0)].try_emplace(
          parts, Plot::Point{parts, rows.real(2), note_for(rows.real(2), shape, rows.text(1))});
    }
  }
  std::vector<Plot> plots;
  for (const auto& [knob, methods] : best) {
    Plot& plot = plots.emplace_back(
        Plot{fmt::format("Latency against {} at {}", knob, shape), {knob, Scale::Integers}, {kLatency}});
    for (const auto& [method, points] : methods) {
      Plot::Series& line = plot.series.emplace_back(Plot::Series{method});
      for (const auto& [parts, point] : points) line.points.push_back(point);
      if (points.begin()->first > 0 && points.rbegin()->first > 16) plot.x.scale = Scale::Log2;
    }
  }
  return plots;
}

// Along one ranged size, with the others at their largest.
Plot against_size(const sqlite::Connection& database, int64_t tuning, const SizeBindings& problem,
                  const std::string& size) {
  const auto is_on_the_line = [&](const SizeBindings& box) {
    return std::ranges::all_of(
        box, [&](const auto& other) { return other.first == size || other.second.max == problem.at(other.first).max; });
  };
  Plot plot{fmt::format("Latency against {}, with the dispatch intervals", size),
            {size, Scale::Log2},
            {kLatency, Scale::Log10}};
  std::map<int64_t, size_t> kernel_numbers;
  std::map<double, Plot::Point> dispatched;
  std::map<double, Plot::Point> fastest;
  auto intervals =
      database.query("SELECT shape, config, kernel FROM winners WHERE tuning = ? ORDER BY position", tuning);
  std::map<int64_t, int64_t> kernel_up_to;
  while (intervals.step()) {
    const SizeBindings box = parse_shape(intervals.text(0));
    const size_t number = kernel_numbers.try_emplace(intervals.integer(2), kernel_numbers.size() + 1).first->second;
    if (!is_on_the_line(box)) continue;
    const SizeRange range = box.at(size);
    kernel_up_to[range.max] = intervals.integer(2);
    plot.bands.push_back({std::max(range.min - 0.5, 0.75), range.max + 0.5, fmt::format("K{}", number),
                          intervals.text(0) + "\n" + intervals.text(1)});
  }
  auto trials = database.query(
      "SELECT shape, config, kernel, p50_us FROM results WHERE tuning = ? AND p50_us NOTNULL ORDER BY phase, p50_us",
      tuning);
  while (trials.step()) {
    const SizeBindings at = parse_shape(trials.text(0));
    if (!is_on_the_line(at)) continue;
    const auto value = static_cast<double>(at.at(size).max);
    const Plot::Point point{value, trials.real(3), note_for(trials.real(3), trials.text(0), trials.text(1))};
    fastest.try_emplace(value, point);
    const auto serving = kernel_up_to.lower_bound(at.at(size).max);
    if (serving != kernel_up_to.end() && serving->second == trials.integer(2)) dispatched.try_emplace(value, point);
  }
  plot.series = {{"dispatched kernel"}, {"fastest at that size", Style::FaintDots}};
  for (const auto& [value, point] : dispatched) plot.series[0].points.push_back(point);
  for (const auto& [value, point] : fastest) plot.series[1].points.push_back(point);
  return plot;
}

Plot roofline(const sqlite::Connection& database, int64_t tuning) {
  Plot plot{
      "Roofline", {"operations for each byte", Scale::Log10}, {"TFLOP/s", Scale::Log10}, {{"winners", Style::Dots}}};
  std::vector<Plot::Point>& winners = plot.series[0].points;
  double best_gbps = 0;
  double best_tflops = 0;
  auto rows = database.query(
      "SELECT gbps, tflops, p50_us, timed_at, config FROM winners WHERE tuning = ? AND gbps > 0 AND tflops > 0",
      tuning);
  while (rows.step()) {
    winners.push_back(
        {1e3 * rows.real(1) / rows.real(0), rows.real(1), note_for(rows.real(2), rows.text(3), rows.text(4))});
    best_gbps = std::max(best_gbps, rows.real(0));
    best_tflops = std::max(best_tflops, rows.real(1));
  }
  auto device = database.query(
      "SELECT peak_gbps, peak_tflops FROM devices WHERE id = (SELECT device FROM tunings WHERE id = ?)", tuning);
  if (winners.empty() || !device.step()) return plot;

  const bool is_known = device.real(0) > 0 && device.real(1) > 0;
  const double gbps = is_known ? device.real(0) : best_gbps;
  const double tflops = is_known ? device.real(1) : best_tflops;
  const double ridge = 1e3 * tflops / gbps;
  const auto [left, right] = std::ranges::minmax(winners, {}, &Plot::Point::x);
  const double from = std::min(left.x, ridge) / 4;
  const double to = std::max(right.x, ridge) * 4;
  plot.series.push_back({fmt::format("{}: {:.4g} GB/s, {:.4g} TFLOP/s", is_known ? "peak" : "best seen", gbps, tflops),
                         Style::Line,
                         {{from, from * gbps / 1e3}, {ridge, tflops}, {to, tflops}}});
  return plot;
}

Plot progress(const sqlite::Connection& database, int64_t tuning, const std::string& shape) {
  std::vector<Plot::Point> trials;
  std::vector<Plot::Point> best;
  auto rows = database.query(R"(
      SELECT p50_us, config FROM results WHERE tuning = ? AND shape = ? AND phase = 'search' AND p50_us > 0
      ORDER BY finished_at)",
                             tuning, shape);
  while (rows.step()) {
    const Plot::Point& trial = trials.emplace_back(
        Plot::Point{static_cast<double>(trials.size() + 1), rows.real(0), note_for(rows.real(0), shape, rows.text(1))});
    if (!best.empty() && trial.y >= best.back().y) continue;
    if (!best.empty()) best.push_back({trial.x, best.back().y});
    best.push_back({trial.x, trial.y});
  }
  if (!best.empty()) best.push_back({trials.back().x, best.back().y});
  const size_t step = trials.size() / kMaxDots + 1;
  std::erase_if(trials, [&](const Plot::Point& trial) { return static_cast<size_t>(trial.x) % step != 0; });
  return {"The search at " + shape,
          {"trial", Scale::Integers},
          {kLatency, Scale::Log10},
          {{step == 1 ? "trials" : fmt::format("one trial in {}", step), Style::FaintDots, trials},
           {"best so far", Style::Line, best}}};
}

}  // namespace

std::vector<Plot> charts_for(const sqlite::Connection& database, int64_t tuning) {
  const std::string point = busiest_point(database, tuning);
  std::vector<Plot> plots = against_parts(database, tuning, point);
  auto problem =
      database.query("SELECT shape FROM problems WHERE id = (SELECT problem FROM tunings WHERE id = ?)", tuning);
  const SizeBindings sizes = problem.step() ? parse_shape(problem.text(0)) : SizeBindings();
  for (const auto& [size, range] : sizes) {
    if (!range.is_fixed()) plots.push_back(against_size(database, tuning, sizes, size));
  }
  plots.push_back(roofline(database, tuning));
  plots.push_back(progress(database, tuning, point));
  return plots;
}

}  // namespace tilewright::tuner
