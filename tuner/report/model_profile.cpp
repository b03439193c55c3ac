#include "tuner/report/model_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>
#include <numeric>

#include "compiler/ir/signature.h"
#include "compiler/reference/parallel.h"
#include "runtime/plan/evaluate.h"
#include "tuner/common/text.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {
namespace {

SizePoint evaluate_all(const std::vector<plan::Formula>& formulas, const SizePoint& point) {
  SizePoint values;
  for (const plan::Formula& formula : formulas) values.push_back(plan::evaluate(formula, {point}));
  return values;
}

bool serves(const Winner& winner, const SizePoint& point) {
  std::vector<std::string> sizes;
  for (std::string_view item : split(winner.interval, ',')) sizes.emplace_back(item.substr(0, item.find('=')));
  return contains(parse_box(sizes, winner.interval), point);
}

// The row has the model's lines already. Any others are those of the piece's own text.
std::string without_line(std::string advice) {
  if (advice.starts_with("line ")) advice.erase(0, advice.find(": ") + 2);
  constexpr std::string_view kLine = " line ";
  for (size_t at = advice.rfind(kLine); at != std::string::npos && at > 0; at = advice.rfind(kLine, at - 1)) {
    if (std::isdigit(advice[at + kLine.size()]) != 0) advice.insert(at, " the piece's");
  }
  return advice;
}

}  // namespace

PieceProfile profile_of(const ir::Operator& piece, std::vector<LaunchSummary> launches) {
  PieceProfile profile{.launches = std::move(launches)};
  for (int id = 0; id < ir::parameter_count(piece); ++id) profile.parameters.push_back(piece.tensors[id].name);
  return profile;
}

PieceProfiler stored_profiler(const sqlite::Connection& database, const Target& target, const Explainer& explainer) {
  return [&database, target, explainer, mutex = std::make_shared<std::mutex>()](const std::string& piece,
                                                                                const SizePoint& point) {
    std::unique_lock lock(*mutex);
    const std::vector<Winner> winners = winners_of_operator(database, piece, "");
    lock.unlock();
    PieceProfile profile;
    const auto winner = std::ranges::find_if(
        winners, [&](const Winner& next) { return next.target.name() == target.name() && serves(next, point); });
    if (winner == winners.end()) return profile;
    if (explainer && !winner->subject.source.source.text.empty()) {
      const ir::Operator op = winner->subject.load();
      profile = profile_of(op, explainer(winner->problem(op), winner->config, point));
    }
    if (!winner->timed_at.empty() || point.empty()) profile.measured_us = winner->p50_us;
    return profile;
  };
}

double ModelProfile::Piece::estimate_us() const {
  double total = 0;
  for (const LaunchSummary& launch : profile.launches) total += launch.estimate_us;
  return total;
}

ModelProfile::ModelProfile(plan::Model model, const SizePoint& point, const PieceProfiler& profiler)
    : model_(std::move(model)), point_(point) {
  std::map<std::pair<std::string, SizePoint>, size_t> places;
  for (const plan::PieceCall& call : model_.calls) {
    const auto [place, is_new] = places.try_emplace({call.piece, evaluate_all(call.sizes, point)}, pieces_.size());
    if (is_new) pieces_.push_back({call.piece, place->first.second, {}, 0, {call.lines.begin(), call.lines.end()}});
    piece_of_call_.push_back(place->second);
    pieces_[place->second].calls += call.prepares ? 0 : 1;
  }
  reference::parallel_for(std::ssize(pieces_), 1, [&](int64_t i, int64_t /*next*/) {
    pieces_[i].profile = profiler(pieces_[i].name, pieces_[i].point);
  });
}

double ModelProfile::total_us() const {
  double total = 0;
  for (const Piece& piece : pieces_) total += piece.calls * piece.microseconds();
  return total;
}

// During each call, of the temporaries between their first and last use.
std::vector<int64_t> ModelProfile::live_bytes() const {
  std::map<int, std::pair<size_t, size_t>> lives;
  for (size_t call = 0; call < model_.calls.size(); ++call) {
    for (const auto& [kind, index] : model_.calls[call].arguments) {
      if (kind != plan::Value::Kind::Temporary || model_.temporaries[index].prepared) continue;
      lives.try_emplace(index, call, call).first->second.second = call;
    }
  }
  std::vector<int64_t> changes(model_.calls.size() + 1);
  for (const auto& [index, life] : lives) {
    const plan::Temporary& temporary = model_.temporaries[index];
    const SizePoint shape = evaluate_all(temporary.shape, point_);
    const int64_t bytes =
        (std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) * bits_of(temporary.type) + 7) / 8;
    changes[life.first] += bytes;
    changes[life.second + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

LaunchSummary ModelProfile::in_models_terms(LaunchSummary launch, size_t call) const {
  const plan::PieceCall& made = model_.calls[call];
  const std::vector<std::string>& parameters = pieces_[piece_of_call_[call]].profile.parameters;
  launch.lines = {made.lines.begin(), made.lines.end()};
  for (std::string& name : launch.writes) {
    const auto parameter = std::ranges::find(parameters, name);
    if (parameter == parameters.end()) continue;
    const auto& [kind, index] = made.arguments.at(parameter - parameters.begin());
    name =
        kind == plan::Value::Kind::Parameter ? model_.signature.parameters[index].name : model_.temporaries[index].name;
  }
  std::ranges::transform(launch.advice, launch.advice.begin(), without_line);
  return launch;
}

Table ModelProfile::launches() const {
  const std::vector<int64_t> held = live_bytes();
  std::vector<LaunchSummary> all;
  std::vector<std::vector<Value>> extras;
  int step = 0;
  for (size_t call = 0; call < model_.calls.size(); ++call) {
    if (model_.calls[call].prepares) continue;
    const Piece& piece = pieces_[piece_of_call_[call]];
    ++step;
    for (const LaunchSummary& launch : piece.profile.launches) {
      all.push_back(in_models_terms(launch, call));
      all.back().step = step;
      all.back().workspace_bytes += held[call];
      const double part = piece.estimate_us() > 0 ? launch.estimate_us / piece.estimate_us() : 1;
      extras.push_back({piece.profile.measured_us ? Value(part * *piece.profile.measured_us) : Value(), piece.name});
    }
  }
  Table table = launch_table(all);
  table.columns.insert(table.columns.end() - 1, {"measured_us", "piece"});
  for (size_t i = 0; i < extras.size(); ++i)
    table.rows[i].insert(table.rows[i].end() - 1, extras[i].begin(), extras[i].end());
  return table;
}

Table ModelProfile::pieces() const {
  std::vector<Piece> sorted = pieces_;
  std::ranges::sort(sorted, std::greater(), [](const Piece& piece) { return piece.calls * piece.microseconds(); });
  Table table{{"piece", "first_lines", "calls", "us_each", "percent", "launches", "tensor_cores", "advice"}};
  const double total = total_us();
  for (const Piece& piece : sorted) {
    const std::vector<LaunchSummary>& launches = piece.profile.launches;
    std::set<std::string> advice;
    if (piece.calls == 0) advice.emplace("it runs once, when the weights are bound");
    if (launches.empty() && !piece.profile.measured_us) advice.emplace("it has no winner; tune the model again");
    for (const LaunchSummary& launch : launches)
      std::ranges::transform(launch.advice, std::inserter(advice, advice.end()), without_line);
    table.rows.push_back(
        {piece.name, runs_text(piece.first_lines), int64_t{piece.calls}, piece.microseconds(),
         total > 0 ? 100 * piece.calls * piece.microseconds() / total : 0.0,
         launches.empty() ? Value() : Value(std::ssize(launches)),
         launches.empty() ? Value() : Value(std::ranges::any_of(launches, &LaunchSummary::tensor_cores)),
         fmt::to_string(fmt::join(advice, " | "))});
  }
  return table;
}

std::string ModelProfile::summary() const {
  const auto calls = std::ranges::count(model_.calls, false, &plan::PieceCall::prepares);
  const bool is_measured =
      std::ranges::all_of(pieces_, [](const Piece& piece) { return piece.profile.measured_us.has_value(); });
  const std::string sizes = shape_text(model_.signature.sizes, point_);
  return fmt::format("{}{} makes {} calls to {} distinct pieces, whose {} times add up to {} us", model_.signature.name,
                     sizes.empty() ? "" : " at " + sizes, calls, pieces_.size(), is_measured ? "measured" : "estimated",
                     display(total_us()));
}

}  // namespace tilewright::tuner
