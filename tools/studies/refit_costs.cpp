// Fits the constants of schedules/product/cost_constants.h to the trials in tuning databases. It needs no GPU.
#include <fmt/format.h>

#include <cmath>

#include "compiler/error.h"
#include "tools/studies/product_trials.h"
#include "tuner/common/failure.h"

namespace tilewright::studies {
namespace {

// The root mean square of logarithms, as a percentage.
std::string typical(const Vector& logarithms) {
  double squares = 0;
  for (double logarithm : logarithms) squares += logarithm * logarithm;
  return fmt::format("{:.1f}%", 100 * std::expm1(std::sqrt(squares / static_cast<double>(logarithms.size()))));
}

void print_refit(const char* title, const ProductTrials& trials, const schedules::ProductConstants& old) {
  const schedules::ProductConstants fitted = trials.refit(old);
  constexpr auto kRow = "{:<40}{:>12}{:>12}\n";
  fmt::print(kRow, fmt::format("{} products, from {} trials", title, trials.size()), "old", "new");
  for (const auto& [name, field] : product_constants())
    fmt::print(kRow, name, fmt::format("{:.3g}", old.*field), fmt::format("{:.3g}", fitted.*field));
  fmt::print(kRow, "Error of an estimate", typical(trials.errors(old)), typical(trials.errors(fitted)));
  if (const Vector regrets = trials.regrets(old); !regrets.empty())
    fmt::print(kRow, "Loss of the model's first choice", typical(regrets), typical(trials.regrets(fitted)));
}

void refit(const std::vector<std::string>& databases) {
  using schedules::ProductKind;
  if (databases.empty()) throw UserError("usage: refit_costs DATABASE...");
  ProductTrials general(ProductKind::General);
  ProductTrials busy(ProductKind::Busy);
  size_t recorded_trials = 0;
  for (const std::string& database : databases) {
    for (const RecordedPoint& recorded : recorded_points(database)) {
      general.add(recorded);
      busy.add(recorded);
      recorded_trials += recorded.times.size();
    }
  }
  if (general.size() + busy.size() == 0) {
    throw UserError(fmt::format(
        "none of the {} trials is of a single product on tensor cores, timed by graph; tune matmul on a GPU first",
        recorded_trials));
  }
  if (general.size() > 0) print_refit("General", general, constants_for(ProductKind::General));
  if (busy.size() > 0) print_refit("Busy", busy, constants_for(ProductKind::Busy));
}

}  // namespace
}  // namespace tilewright::studies

int main(int argc, char** argv) {
  return tilewright::tuner::run_program([&] {
    tilewright::studies::refit({argv + 1, argv + argc});
    return 0;
  });
}
