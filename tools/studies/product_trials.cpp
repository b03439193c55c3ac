#include "tools/studies/product_trials.h"

#include <algorithm>
#include <cmath>

#include "compiler/error.h"
#include "schedules/schedule.h"

namespace tilewright::studies {
namespace {

using namespace schedules;

// Larger errors count for less: a trial that met a dip of the clocks says nothing about its kernel.
constexpr double kOutlyingError = 0.08;
constexpr size_t kFewestRivals = 8;

#define NAMED(field) {#field, &ProductConstants::field}
constexpr NamedConstant kConstants[] = {NAMED(column_cycles),
                                        NAMED(least_instruction_cycles),
                                        NAMED(ampere_factor),
                                        NAMED(shared_bytes_per_cycle),
                                        NAMED(fragment_scaling_cycles),
                                        NAMED(depth_major_fragment_conversion_cycles),
                                        NAMED(fragment_conversion_cycles),
                                        NAMED(fragment_transposing_cycles),
                                        NAMED(slice_wait_cycles),
                                        NAMED(throttling_share),
                                        NAMED(conversion_wait_share),
                                        NAMED(serial_conversion_factor),
                                        NAMED(latency_factor),
                                        NAMED(occupied_stages),
                                        NAMED(bandwidth_factor),
                                        NAMED(streamed_reread_factor),
                                        NAMED(short_run_share),
                                        NAMED(imbalance_share),
                                        NAMED(cache_bytes_per_us),
                                        NAMED(processor_bytes_per_us),
                                        NAMED(box_cycles),
                                        NAMED(line_cycles),
                                        NAMED(zero_line_factor),
                                        NAMED(overhanging_line_cycles),
                                        NAMED(tma_result_us),
                                        NAMED(direct_result_us),
                                        NAMED(shared_result_us),
                                        NAMED(cluster_result_us),
                                        NAMED(deferred_last_share),
                                        NAMED(deferred_task_share),
                                        NAMED(free_epilogue_instructions),
                                        NAMED(shared_epilogue_share),
                                        NAMED(turning_share),
                                        NAMED(persistent_start_us),
                                        NAMED(block_start_us),
                                        NAMED(hidden_start_us),
                                        NAMED(cluster_start_us),
                                        NAMED(early_launch_us),
                                        NAMED(workspace_launch_us),
                                        NAMED(workspace_result_us),
                                        NAMED(streamed_start_us),
                                        NAMED(handover_us),
                                        NAMED(handover_result_us),
                                        NAMED(skinny_hint_us),
                                        NAMED(hint_share)};
#undef NAMED
static_assert(std::size(kConstants) * sizeof(double) == sizeof(ProductConstants), "list every constant");

ProductConstants constants_of(const Vector& values) {
  ProductConstants constants;
  for (size_t i = 0; i < values.size(); ++i) constants.*kConstants[i].field = values[i];
  return constants;
}

// Nothing for another family or layout, or for a setting that only an earlier compiler had.
std::optional<ProductTiling> tiling_of(const Layout& layout, const Knobs& knobs) {
  const auto family = knobs.find(kFamilyKnob);
  if (family == knobs.end() || family->second != "contraction" || knobs.contains(kLayoutKnob)) return std::nullopt;
  if (knobs.contains("load") && knobs.at("load") != "copy") return std::nullopt;
  try {
    planning::Program program = layout.program;
    const Launches launches = find_in(layout, knobs).launches(program);
    const auto* product = std::get_if<TiledProduct>(&launches.front());
    return product ? std::optional(product->tiling) : std::nullopt;
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace

std::span<const NamedConstant> product_constants() { return kConstants; }

void ProductTrials::add(const RecordedPoint& recorded) {
  if (recorded.method != tuner::Method::Graph || recorded.problem.target.is_host()) return;
  Point& point = points_.emplace_back(recorded);
  const auto layout = make_layout(point.problem, "dense");
  const auto* nest = layout->steps.size() == 1 ? std::get_if<planning::Nest>(&layout->steps[0].step()) : nullptr;
  const auto prepared = nest ? prepare_product(point.program.emplace(layout->program), *nest) : std::nullopt;
  if (prepared && prepared->before.empty() &&
      ProductModel(*point.program, prepared->work).kind_at(point.sizes) == kind_) {
    point.work = prepared->work;
    for (const auto& [config, microseconds] : recorded.times) {
      const auto tiling = tiling_of(*layout, config.knobs);
      if (!tiling || microseconds < tuner::kInstant) continue;
      point.tilings.push_back(*tiling);
      point.microseconds.push_back(microseconds);
    }
  }
  if (point.tilings.empty()) points_.pop_back();
}

size_t ProductTrials::size() const {
  size_t count = 0;
  for (const Point& point : points_) count += point.tilings.size();
  return count;
}

Vector ProductTrials::Point::estimates(const ProductConstants& constants) const {
  const ProductModel model(*program, work);
  Vector found(tilings.size());
  std::ranges::transform(tilings, found.begin(), model.cost_at(sizes, constants));
  return found;
}

Vector ProductTrials::errors(const ProductConstants& constants) const {
  Vector found;
  for (const Point& point : points_) {
    const Vector estimates = point.estimates(constants);
    for (size_t i = 0; i < estimates.size(); ++i) found.push_back(std::log(estimates[i] / point.microseconds[i]));
  }
  return found;
}

Vector ProductTrials::regrets(const ProductConstants& constants) const {
  Vector found;
  for (const Point& point : points_) {
    if (point.tilings.size() < kFewestRivals) continue;
    const Vector estimates = point.estimates(constants);
    const double favourite = point.microseconds[std::ranges::min_element(estimates) - estimates.begin()];
    found.push_back(std::log(favourite / std::ranges::min(point.microseconds)));
  }
  return found;
}

ProductConstants ProductTrials::refit(const ProductConstants& start) const {
  Vector values;
  for (const NamedConstant& constant : kConstants) values.push_back(start.*constant.field);
  return constants_of(fit(values, [&](const Vector& tried) {
    Vector found = errors(constants_of(tried));
    for (double& error : found) error /= std::sqrt(std::hypot(1, error / kOutlyingError));
    return found;
  }));
}

}  // namespace tilewright::studies
