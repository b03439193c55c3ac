// Reductions of products that are never stored: attention, its gradient, a loss over logits, two products in a row.
#include <deque>

#include "compiler/planning/algebra.h"
#include "schedules/families/families.h"
#include "schedules/sweep/live_keys.h"
#include "schedules/sweep/sweep_model.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
class SweepFamily : public FamilyOf<SweepTiling> {
 public:
  SweepFamily(const Program& program, Sweep sweep) : FamilyOf("sweep", program), sweep_(std::move(sweep)) {
    for (bool packs : {false, true}) {
      if (Variant& variant = variants_.emplace_back(program, sweep_, packs); !variant.work) variants_.pop_back();
      if (variants_.empty()) return;
    }
    const bool is_hopper = program.target.capability >= 90;
    knobs_ = {{"pack", &SweepTiling::pack, variants_.size() > 1 ? std::vector{0, 1} : std::vector{0}},
              {"tile_m", &SweepTiling::tile_m, {64, 128, 192, 256}},
              {"warpgroups", &SweepTiling::warpgroups, {1, 2, 3, 4}},
              {"tile_n", &SweepTiling::tile_n, {32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 256}},
              {"rows_in",
               &SweepTiling::rows_in,
               {SweepTiling::Shared, SweepTiling::Registers},
               {"shared", "registers"},
               true}};
    if (is_hopper) knobs_.push_back({"lag", &SweepTiling::lag, {0, 1}});
    shape_knobs_ = knobs_.size();
    knobs_.push_back({"stages", &SweepTiling::stages, {2, 3, 4, 6}, {}, true});
    knobs_.push_back({"parts", &SweepTiling::parts, {1, 2, 3, 4, 6, 8, 11, 16, 22, 33, 66, 132}});
    knobs_.push_back({"taper", &SweepTiling::taper, {0, 1}, {}, true});
    knobs_.push_back({"lazy", &SweepTiling::lazy, {0, 1}, {}, true});
    knobs_.push_back({"band", &SweepTiling::band, {1, 2, 4, 8, 16, 32, 64, 256}, {}, true});
    if (!is_hopper) return;
    knobs_.push_back(
        {"store", &SweepTiling::store, {kDirect, kByTma}, {kStoreRoutes.begin(), kStoreRoutes.end()}, true});
    knobs_.push_back({"persist", &SweepTiling::persist, {0, 1}, {}, true});
    knobs_.push_back({"cluster", &SweepTiling::cluster, {1, 2}, {}, true});
    knobs_.push_back({"warm", &SweepTiling::warm, {0, 1, 2, 4}, {}, true});
    knobs_.push_back({"ping_pong", &SweepTiling::ping_pong, {0, 1}, {}, true});
  }

  // If the smallest tiling does not fit, none does.
  bool serves() const {
    return !variants_.empty() &&
           (!object_to({.tile_n = 32}) || !object_to({.tile_n = 32, .rows_in = SweepTiling::Registers}));
  }

 private:
  // The sweep with its rows packed or not.
  struct Variant {
    Variant(Program original, const Sweep& sweep, bool packs)
        : program(std::move(original)), work(prepare_sweep(program, sweep, packs, copies)) {
      if (work) model.emplace(program, *work);
    }

    Program program;  // Has the temporaries that `work` names.
    std::vector<TiledNest> copies;
    std::optional<TiledSweep> work;
    std::optional<SweepModel> model;
  };

  const char* object_to(const SweepTiling& tiling) const override {
    return variants_[tiling.pack].model->objection(tiling);
  }

  bool may_extend(const SweepTiling& tiling, size_t chosen) const override {
    // The knobs that are still to be chosen have their least demanding values.
    return chosen < shape_knobs_ || !object_to(tiling);
  }

  Model model_at(const SizePoint& point) const override {
    std::vector<std::pair<double, Model>> costs;
    for (const Variant& variant : variants_) {
      costs.emplace_back(estimate(variant.program, {variant.copies.begin(), variant.copies.end()}, point),
                         variant.model->cost_at(point));
    }
    return [costs](const SweepTiling& tiling) { return costs[tiling.pack].first + costs[tiling.pack].second(tiling); };
  }

  Launches launches(const SweepTiling& tiling, Program& program) const override {
    std::vector<TiledNest> before;
    TiledSweep work = prepare_sweep(program, sweep_, tiling.pack != 0, before).value();
    work.tiling = tiling;
    work.tile = program.add_loop(ceil_div(work.row.extent, tiling.tile_m * tiling.cluster));
    work.part = program.add_loop(ir::integer(tiling.parts));
    work.slices = slices_of(program, work, before);
    const std::vector<TiledNest> after =
        tiling.parts > 1 ? merge_parts_in_workspace(program, work) : std::vector<TiledNest>{};
    for (const Phase& phase : work.sweep.nest.phases) {
      for (const Store& store : phase.stores) {
        if (is_by_tma(tiling.store)) can_store_by_tma(program, work, phase, store, work.size_multiples);
      }
    }
    Launches all(before.begin(), before.end());
    all.emplace_back(std::move(work));
    all.insert(all.end(), after.begin(), after.end());
    return all;
  }

  Sweep sweep_;
  std::deque<Variant> variants_;
  size_t shape_knobs_ = 0;
};

}  // namespace

void add_sweep(const Program& program, const Sweep& sweep, Families& families) {
  if (auto family = std::make_unique<SweepFamily>(program, sweep); family->serves())
    families.push_back(std::move(family));
}

}  // namespace tilewright::schedules
