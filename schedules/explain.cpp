#include "schedules/explain.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/planning/algebra.h"
#include "compiler/planning/fusion_refusals.h"
#include "schedules/families/families.h"
#include "schedules/plan_builder.h"
#include "schedules/product/flat_product.h"

namespace tilewright::schedules {
namespace {

using namespace planning;

const Nest& nest_in(const Launch& launch) {
  return std::visit([](const auto& kind) -> const Nest& { return kind.nest; }, launch);
}

bool multiplies_tiles(const Launch& launch) {
  return std::holds_alternative<TiledProduct>(launch) || std::holds_alternative<TiledSweep>(launch);
}

bool uses_tensor_cores(const Program& program, const Launch& launch) {
  const auto* product = std::get_if<TiledProduct>(&launch);
  return product ? engine_of(program, *product) != tensorize::Engine::Fma : multiplies_tiles(launch);
}

// For a launch that only prepares what tensor cores will read.
std::string advice_on_copy(const Program& program, const Step& step, const Nest& copy, const Launch& reader) {
  const ir::Expr& value = copy.phases[0].stores[0].value;
  const auto* product = std::get_if<TiledProduct>(&reader);
  const std::vector<ir::Expr> reads = ir::outermost(value, is_read);
  if (product && product->tiling.load != kByCopy && product->tiling.load != kTurned && reads.size() == 1) {
    return fmt::format(
        "`{}` is copied first, into one matrix: to spare this, store its axes in the order of the other "
        "operand's, with the channels last",
        program.tensor(reads[0]->id).name);
  }
  const auto* grouped = std::get_if<GroupedProduct>(&step);
  if (grouped && grouped->routing && ir::reads_tensor(value, grouped->routing->order)) {
    const bool may_skip = copy.phases[0].stores[0].guard->op != ir::Op::Integer;
    return fmt::format(
        "{}an operand is copied first, into the order of its groups: {}", at_line(grouped->routing->key),
        may_skip ? "a call whose rows are in that order already skips this" : "that is usual, and needs no change");
  }
  const bool is_plain = value->op == ir::Op::Read && std::ranges::all_of(value->operands, [](const ir::Expr& at) {
                          return at->op == ir::Op::Index;
                        });
  const bool has_its_type =
      is_plain && program.tensor(value->id).type == program.tensor(copy.phases[0].stores[0].tensor).type;
  const bool is_turned = has_its_type && !ir::equal(value->operands.back(), copy.phases[0].stores[0].indices.back());
  return fmt::format("{}the operand {} is copied first: {}", at_line(value), quote(program, value),
                     is_turned      ? "the product needs it transposed, or is faster so; store it that way"
                     : has_its_type ? "tiles load only along a last axis of a multiple of 16 bytes; pad or transpose it"
                     : is_plain ? "the product does not read its type; store it in the other operand's"
                                : "it is computed or gathered; where it is the same in every call, store it that way");
}

LaunchSummary summarize(const Program& program, const Launch& launch, const SizePoint& point) {
  LaunchSummary summary{.lines = lines_of(program, nest_in(launch)),
                        .tensor_cores = uses_tensor_cores(program, launch),
                        .estimate_us = estimate(program, {launch}, point)};
  if (const auto* product = std::get_if<TiledProduct>(&launch)) summary.advice = product->advice;
  for (const Phase& phase : nest_in(launch).phases) {
    for (const Store& store : phase.stores) {
      const std::string& name = program.tensor(program.owner(store.tensor)).name;
      if (!program.is_shared(store.tensor) && std::ranges::count(summary.writes, name) == 0)
        summary.writes.push_back(name);
    }
  }
  return summary;
}

// A family's model is of the whole step. Products get what its nests leave, and otherwise the nests share it.
void share_estimate(double of_step, const Launches& launches, std::span<LaunchSummary> summaries) {
  double of_nests = 0;
  for (const LaunchSummary& launch : summaries) of_nests += launch.estimate_us;
  const auto products = static_cast<double>(std::ranges::count_if(launches, multiplies_tiles));
  for (size_t i = 0; i < launches.size(); ++i) {
    if (multiplies_tiles(launches[i])) summaries[i].estimate_us = std::max(of_step - of_nests, 0.0) / products;
    if (products == 0 && of_nests > 0) summaries[i].estimate_us *= of_step / of_nests;
  }
}

}  // namespace

std::vector<LaunchSummary> explain(const Schedule& schedule, const SizePoint& point) {
  const Layout& layout = *schedule.layout;
  std::vector<Step> steps;
  for (const StepSpace& space : layout.steps) steps.push_back(space.step());
  Program program = layout.program;
  Launches all;
  std::vector<LaunchSummary> summaries;
  for (size_t step = 0; step < steps.size(); ++step) {
    const StepSpace::Choice& choice = schedule.choices[step];
    const Launches launches = choice.family->build(choice.setting, program);
    if (launches.empty()) continue;
    const auto first_product = std::ranges::find_if(launches, multiplies_tiles);
    for (auto launch = launches.begin(); launch != launches.end(); ++launch) {
      LaunchSummary& summary = summaries.emplace_back(summarize(program, *launch, point));
      summary.step = static_cast<int>(step) + 1;
      summary.family = choice.family->name();
      if (summary.lines.empty()) summary.lines = lines_of(program, as_nest(steps[step]));
      if (first_product != launches.end() && launch < first_product &&
          summary.writes == std::vector<std::string>{"operand"}) {
        summary.advice = {advice_on_copy(program, steps[step], nest_in(*launch), *first_product)};
      }
    }
    const std::span own = std::span(summaries).last(launches.size());
    share_estimate(layout.steps[step].estimate(choice, point), launches, own);
    LaunchSummary& slowest = *std::ranges::max_element(own, {}, &LaunchSummary::estimate_us);
    const bool has_tensor_cores = std::ranges::any_of(own, &LaunchSummary::tensor_cores);
    slowest.advice = joined(slowest.advice, refusals_for(layout.program, steps[step], has_tensor_cores));
    own.back().advice = joined(own.back().advice, fusion_refusals(layout.program, steps, step));
    all = joined(std::move(all), launches);
  }
  const std::vector<int64_t> held = workspace_held(program, all, point);
  for (size_t launch = 0; launch < held.size(); ++launch) summaries[launch].workspace_bytes = held[launch];
  return summaries;
}

}  // namespace tilewright::schedules
