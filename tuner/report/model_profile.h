// Where a model's time goes, for `explain` and the report.
#pragma once

#include <optional>

#include "runtime/plan/model.h"
#include "tuner/report/explanation.h"

namespace tilewright::tuner {

struct PieceProfile {
  std::vector<std::string> parameters;  // Their names.
  std::vector<LaunchSummary> launches;
  std::optional<double> measured_us;
};

// It is called from many threads at once.
using PieceProfiler = std::function<PieceProfile(const std::string& piece, const SizePoint& point)>;

PieceProfile profile_of(const ir::Operator& piece, std::vector<LaunchSummary> launches);

// By each piece's latest winner for the target. One that has none gets an empty profile.
PieceProfiler stored_profiler(const sqlite::Connection& database, const Target& target, const Explainer& explainer);

class ModelProfile {
 public:
  ModelProfile(plan::Model model, const SizePoint& point, const PieceProfiler& profiler);

  // The rows of `launch_table`, for one run of the model, each with its piece and its part of that one's time.
  Table launches() const;
  // A row for each distinct piece, the costliest first.
  Table pieces() const;
  // One sentence.
  std::string summary() const;

 private:
  struct Piece {
    std::string name;
    SizePoint point;
    PieceProfile profile;
    int calls = 0;  // Without preparations.
    std::set<int> first_lines;

    double estimate_us() const;
    double microseconds() const { return profile.measured_us.value_or(estimate_us()); }
  };

  double total_us() const;
  std::vector<int64_t> live_bytes() const;
  LaunchSummary in_models_terms(LaunchSummary launch, size_t call) const;

  plan::Model model_;
  SizePoint point_;
  std::vector<Piece> pieces_;
  std::vector<size_t> piece_of_call_;
};

}  // namespace tilewright::tuner
