// One matrix product, or two that share an operand, on tensor cores, with any pointwise epilogue.
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"
#include "compiler/planning/preambles.h"
#include "compiler/planning/product_forms.h"
#include "compiler/tensorize/limits.h"
#include "runtime/plan/model.h"
#include "schedules/families/families.h"
#include "schedules/families/groups.h"
#include "schedules/product/flat_product.h"
#include "schedules/product/product_model.h"
#include "schedules/product/turned_product.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using Tiles = ProductTiling;

constexpr double kListingMicroseconds = 2;  // For the tiles of groups.
// The estimates of threads' loads are not fitted to timings, so a near tie goes to the copy engine.
constexpr double kGatheringFactor = 1.02;
// Most products that were timed with operands evaluated by threads took a third longer than estimated, or more.
constexpr double kEvaluatingFactor = 1.3;

// Makes the product store each part's sums, and gives the launch that adds them and finishes the nest.
Launch meet_in_workspace(Program& program, TiledProduct& work) {
  Nest finish = work.nest;
  work.part = program.add_loop(ir::integer(work.tiling.parts));
  work.nest = {joined({*work.part}, finish.rows), {{}}};
  for (size_t i = 0; i < work.sums.size(); ++i) {
    const ElementType type = work.sums[i]->type;
    const int partials =
        program.add_temporary("partial", is_float(type) ? type : ElementType::I32, extents_of(work.nest.rows));
    work.nest.phases[0].stores.push_back({partials, indices_of(work.nest.rows), work.sums[i]});
    const ir::Loop part = program.add_loop(work.part->extent);
    const Expr total = ir::reduce(ir::Op::Sum, part.index, part.extent,
                                  program.read(partials, indices_of(joined({part}, finish.rows))));
    const Expr factor = std::exchange(work.products[i].factor, ir::number(1, type));
    transform(finish, [&](const Expr& root) {
      return replace_outermost(
          root, [&](const Expr& expr) { return ir::equal(expr, work.sums[i]) ? total * factor : nullptr; });
    });
  }
  return launch_of(program, finish);
}

int add_handover(Program& program, const TiledProduct& work) {
  const ProductModel model(program, work);
  const int floats = tensorize::kHandoverHeader + 32 * model.sum_registers(work.tiling);
  return program.add_temporary(
      "handover", ElementType::F32,
      {ir::integer(model.most_blocks(work.tiling)), ir::integer(4 * work.tiling.warpgroups), ir::integer(floats)});
}

using Source = std::variant<Nest, GroupedProduct, GatheringProduct, FlatProduct, TurnedProduct>;

Nest& formed_nest(Source& source) {
  if (auto* flat = std::get_if<FlatProduct>(&source)) return flat->nest;
  if (auto* turned = std::get_if<TurnedProduct>(&source)) return turned->nest;
  return std::get<Nest>(source);
}

std::optional<PreparedProduct> prepare(Program& program, Source source,
                                       const std::optional<Interleaving>& interleaving) {
  const auto last =
      interleaving ? std::optional(interleave(program, formed_nest(source), *interleaving)) : std::nullopt;
  const auto* plain = std::get_if<Nest>(&source);
  auto prepared = plain ? prepare_product(program, *plain, true)
                        : std::visit([&](const auto& kind) { return prepare_product(program, kind); }, source);
  if (prepared && last) prepared->after.push_back(launch_of(program, *last));
  return prepared;
}

LoadRoute route_of(const Source& source) {
  if (const auto* flat = std::get_if<FlatProduct>(&source)) return flat->route;
  if (std::holds_alternative<GatheringProduct>(source)) return kByVectors;
  return std::holds_alternative<TurnedProduct>(source) ? kTurned : kByCopy;
}

// Whether other families of the step differ in these, so that a configuration must name them.
struct Rivalry {
  bool in_load = false;
  bool in_patch = false;
};

const Routing& routing_of(const Source& source) {
  const auto* gathering = std::get_if<GatheringProduct>(&source);
  return *(gathering ? gathering->grouped : std::get<GroupedProduct>(source)).routing;
}

class ContractionFamily : public FamilyOf<Tiles> {
 public:
  ContractionFamily(std::unique_ptr<Program> planned, Source source, std::optional<Interleaving> interleaving,
                    PreparedProduct prepared, Rivalry rivalry)
      : FamilyOf("contraction", *planned),
        planned_(std::move(planned)),
        source_(std::move(source)),
        interleaving_(std::move(interleaving)),
        prepared_(std::move(prepared)),
        model_(program_, prepared_.work) {
    const auto sides = is_wide()
                           ? std::vector{8, 16, 32, 64, 96, 128, 192, 256}
                           : std::vector{8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256};
    // A tile is at least 128 bytes deep, unless slow products make a shallower one last long enough.
    const int bits = bits_of(prepared_.work.products[0].type);
    const auto depths = is_wide()    ? std::vector{16, 32}
                        : bits == 32 ? std::vector{32, 64}
                        : bits == 8  ? std::vector{128, 256}
                                     : std::vector{64, 128, 256};
    knobs_ = {{"swap", &Tiles::swap, {0, 1}, {}, true},
              {"tile_m", &Tiles::tile_m, sides},
              {"tile_n", &Tiles::tile_n, sides},
              {"warpgroups", &Tiles::warpgroups, {1, 2, 3, 4}, {}, true},
              {"tile_k", &Tiles::tile_k, depths, {}, true},
              {"stages", &Tiles::stages, {2, 3, 4, 5, 6, 8, 10, 12, 16}, {}, true},
              {"store", &Tiles::store, {kThroughShared, kDirect}, {kStoreRoutes.begin(), kStoreRoutes.end()}},
              {"parts", &Tiles::parts, {1, 2, 3, 4, 5, 6, 7, 8}}};
    if (is_half(prepared_.work.products[0].type) && !prepared_.work.groups) add_fitting_tiles();
    defaults_.tile_k = depths[0];
    defaults_.store = kDirect;
    defaults_.split = Tiles::InWorkspace;
    if (program_.target.capability >= 90) add_hopper_knobs();
    if (prepared_.work.groups) fit_knobs_to_groups();
    if (has_few_long_sums()) values_of("parts").insert(values_of("parts").end(), {11, 14, 16, 22, 26, 33, 44, 66, 132});
    if (std::holds_alternative<FlatProduct>(source_)) fit_knobs_to_flat_product();
    defaults_.load = route_of(source_);
    if (defaults_.load != kByCopy || rivalry.in_load)
      knobs_.push_back({"load", &Tiles::load, {defaults_.load}, {kLoadRoutes.begin(), kLoadRoutes.end()}});
    if (const auto* flat = std::get_if<FlatProduct>(&source_)) defaults_.patch = flat->patch.places();
    if (rivalry.in_patch) knobs_.push_back({"patch", &Tiles::patch, {defaults_.patch}});
  }

 private:
  bool is_wide() const { return engine_of(program_, prepared_.work) != tensorize::Engine::Fragments; }

  std::vector<int>& values_of(const char* knob) { return std::ranges::find(knobs_, knob, &Knob<Tiles>::name)->values; }

  int64_t most_rows() const { return Bounds(program_).most(prepared_.work.products[0].axes[0].extent); }

  // One cluster can then read each of the weights for all the rows, or for half of them.
  bool has_few_tiles_of_rows() const { return model_.is_plain() && most_rows() > 128 && most_rows() < 1024; }

  // Those that cut m evenly into a few tiles, so that the tensor cores multiply little padding.
  void add_fitting_tiles() {
    constexpr int kMostTiles = 8;
    std::vector<int>& values = values_of("tile_m");
    for (int64_t tiles = 1; tiles <= kMostTiles; ++tiles) {
      const auto length = static_cast<int>((most_rows() + 8 * tiles - 1) / (8 * tiles) * 8);
      if (length > 64 && length <= 256 && std::ranges::count(values, length) == 0) values.push_back(length);
    }
    std::ranges::sort(values);
  }

  // The residues' pixels count the images too, and aligning them is no reason to turn a batch size away.
  bool has_odd_residues() const {
    const TiledProduct& work = prepared_.work;
    const Expr& length = program_.tensor(work.nest.phases[0].stores[0].tensor).shape.back();
    return interleaving_ && known_multiple(length, work.size_multiples) % 8 != 0;
  }

  void add_hopper_knobs() {
    if (!is_wide() && !has_odd_residues()) values_of("store").insert(values_of("store").end(), {kByTma, kDeferred});
    knobs_.push_back({"split",
                      &Tiles::split,
                      {Tiles::InCluster, Tiles::InWorkspace, Tiles::Streamed},
                      {"cluster", "workspace", "stream"}});
    knobs_.push_back({"cluster_m", &Tiles::cluster_m, {1, 2}});
    if (has_few_tiles_of_rows()) knobs_.back().values = {1, 2, 3, 4};
    knobs_.push_back({"cluster_n", &Tiles::cluster_n, {1, 2, 4}});
    knobs_.push_back({"warm", &Tiles::warm, {0, 1, 2}, {}, true});
    knobs_.push_back({"lead", &Tiles::lead, {0, 1}, {}, true});
    if (model_.converted_side() >= 0 && !is_narrow_float(prepared_.work.products[0].type))
      knobs_.push_back({"overlap", &Tiles::overlap, {0, 1}, {}, true});
    const auto evictions = streams_weights_of_model() ? std::vector{1} : std::vector{0, 1};
    knobs_.push_back({.name = "evict", .field = &Tiles::evict, .values = evictions, .is_tweak = true});
    if (is_narrow_float(prepared_.work.products[0].type) && Promotion(prepared_.work).has_scales()) add_scale_sharing();
  }

  // The scales' loads hold up only a product that keeps the tensor cores busy.
  void add_scale_sharing() {
    const auto is_long = [&](const ir::Loop& side) {
      return Bounds(program_).of(side.extent).min > tensorize::kSkinnyExtent;
    };
    const bool shares = !prepared_.work.groups && std::ranges::all_of(prepared_.work.products[0].axes, is_long);
    const int first = defaults_.share_scales = shares ? 1 : 0;
    knobs_.push_back(
        {.name = "share_scales", .field = &Tiles::share_scales, .values = {first, 1 - first}, .is_tweak = true});
  }

  // Such weights would sweep the other pieces' code and small tensors out of the L2 cache, between one layer and the
  // next. Timing a piece alone cannot show that.
  bool streams_weights_of_model() const {
    constexpr int64_t kFewRows = 64;
    const TiledProduct& work = prepared_.work;
    const auto is_weight = [&](const TileRead& tile) {
      return program_.tensor(tile.read->id).role == ir::Role::Const &&
             Bounds(program_).most(work.products[0].axes[1 - tile.side].extent) <= kFewRows;
    };
    return plan::is_piece_name(program_.source().name) && std::holds_alternative<Nest>(source_) &&
           std::ranges::any_of(work.tiles, is_weight);
  }

  // As the gradient of a convolution's weights has. Eight parts of its tiles would leave most of the device idle.
  bool has_few_long_sums() const {
    constexpr double kLongSum = 8192;
    constexpr double kFewResults = 1 << 19;
    const TiledProduct& work = prepared_.work;
    const auto& [m, n] = work.products[0].axes;
    Bounds bounds(program_);
    const auto depth = static_cast<double>(bounds.most(work.products[0].depth.extent));
    return !work.groups && depth >= kLongSum && bounds.most(extents_of(work.nest.rows)) <= kFewResults &&
           depth >= 8 * static_cast<double>(std::max(bounds.most(m.extent), bounds.most(n.extent)));
  }

  // The hints to the cache and the deepest rings serve weights that are read once, past a few rows.
  void fit_knobs_to_flat_product() {
    constexpr int kMostStages = 8;
    std::erase_if(knobs_, [](const Knob<Tiles>& knob) {
      return knob.name == "warm" || knob.name == "lead" || knob.name == "evict";
    });
    values_of("tile_k").resize(2);
    std::erase_if(values_of("stages"), [](int stages) { return stages > kMostStages; });
  }

  // Nothing can be fetched ahead for a group that is not known yet. The groups of rows give enough tasks, and a block
  // without one could not meet the other parts of its cluster.
  void fit_knobs_to_groups() {
    std::erase_if(knobs_, [](const Knob<Tiles>& knob) { return knob.name == "warm" || knob.name == "lead"; });
    if (!prepared_.work.has_grouped_rows()) return;
    values_of("parts") = {1};
    std::ranges::find(knobs_, "store", &Knob<Tiles>::name)->labels[kByTma] = "staged";
    // Stream-K needs tasks of one length.
    const auto split = std::ranges::find(knobs_, "split", &Knob<Tiles>::name);
    if (split != knobs_.end() && !is_number(prepared_.work.groups->is_wanted, 1)) split->values = {Tiles::InCluster};
  }

  const char* object_to(const Tiles& tiling) const override { return model_.objection(tiling); }

  bool may_extend(const Tiles& tiling, size_t chosen) const override {
    constexpr size_t kShapeKnobs = 4;
    constexpr size_t kGridKnobs = 9;
    constexpr size_t kPruningKnobs = 11;  // Those after them rule out too little to pay for asking.
    return chosen < kShapeKnobs || chosen > kPruningKnobs ||
           !(chosen < kGridKnobs ? model_.objection_to_shape(tiling) : model_.objection(tiling));
  }

  Model model_at(const SizePoint& point) const override {
    Launches copies(prepared_.before.begin(), prepared_.before.end());
    copies.insert(copies.end(), prepared_.after.begin(), prepared_.after.end());
    double before = estimate(program_, copies, point) + (prepared_.work.has_grouped_rows() ? kListingMicroseconds : 0);
    const auto* gathering = std::get_if<GatheringProduct>(&source_);
    if (gathering) {
      Program scratch = program_;
      const Launches idle = idle_copies(scratch, *gathering);
      before += estimate(scratch, idle, point);
    }
    const double factor = gathering ? kGatheringFactor : defaults_.load == kByElements ? kEvaluatingFactor : 1;
    return
        [before, factor, cost = model_.cost_at(point)](const Tiles& tiling) { return before + factor * cost(tiling); };
  }

  Launches launches(const Tiles& tiling, Program& program) const override {
    // The product's form may have loops of its own.
    while (program.index_count() < program_.index_count()) program.add_loop(ir::integer(0));
    PreparedProduct prepared = *prepare(program, source_, interleaving_);
    TiledProduct& work = prepared.work;
    Launches all(prepared.before.begin(), prepared.before.end());
    work.tiling = tiling;
    work.preamble = prepared_.work.preamble;
    if (work.has_grouped_rows()) all.push_back(list_tiles(program, routing_of(source_), work));
    Launches after;
    if (tiling.parts > 1 && tiling.split == Tiles::InWorkspace) after.push_back(meet_in_workspace(program, work));
    if (tiling.split == Tiles::Streamed) work.handover = add_handover(program, work);
    const ir::Tensor& result = program.tensor(work.nest.phases[0].stores[0].tensor);
    if (tiling.stores_by_tma()) assume_multiple(program, result.shape.back(), 8, work.size_multiples);
    all.push_back({work});
    after.insert(after.end(), prepared.after.begin(), prepared.after.end());
    return joined(all, after);
  }

  std::unique_ptr<Program> planned_;  // Has the temporaries that `prepared_` names.
  Source source_;
  std::optional<Interleaving> interleaving_;
  PreparedProduct prepared_;
  ProductModel model_;
};

// A way to run a product, before it has a family.
struct Candidate {
  std::unique_ptr<Program> planned;
  Source source;
  std::optional<Interleaving> interleaving;
  std::optional<PreparedProduct> prepared;

  Candidate(const Program& program, Source from, std::optional<Interleaving> last = std::nullopt)
      : planned(std::make_unique<Program>(program)), source(std::move(from)), interleaving(std::move(last)) {
    if (!program.target.is_host() && program.dense) prepared = prepare(*planned, source, interleaving);
  }

  void add_to(Families& families, Rivalry rivalry = {}) {
    if (!prepared) return;
    families.push_back(
        std::make_unique<ContractionFamily>(std::move(planned), source, interleaving, *prepared, rivalry));
  }
};

// Whether a flat product could be faster than a plain one that copies an operand.
bool may_beat(const Candidate& flat, const Candidate& plain) {
  // Threads compute an operand again for each tile across it.
  constexpr int64_t kWidestTile = 256;
  const TiledProduct& work = flat.prepared->work;
  if (std::get<FlatProduct>(flat.source).route == kByElements) {
    const auto computed =
        std::ranges::find_if(work.tiles, [](const TileRead& tile) { return tile.source.has_value(); });
    if (Bounds(*flat.planned).most(work.products[0].axes[1 - computed->side].extent) > kWidestTile) return false;
  }
  return flat.prepared->before.size() < plain.prepared->before.size() ||
         work.nest.rows.size() < plain.prepared->work.nest.rows.size();
}

// Threads that compute each element are left out: a patch is only worth its weights where the loads are quick.
std::vector<Candidate> patched_candidates(const Program& program, const Nest& nest) {
  std::vector<Candidate> candidates;
  if (const auto patch = patch_for(program, nest)) {
    for (const LoadRoute route : {kByTmaBoxes, kByVectors}) {
      Candidate patched(program, FlatProduct{nest, route, {}, *patch});
      if (patched.prepared) candidates.push_back(std::move(patched));
    }
  }
  return candidates;
}

bool copies_matrices(const Candidate& plain) {
  const TiledProduct& work = plain.prepared->work;
  return !plain.prepared->before.empty() && !is_narrow_float(work.products[0].type) &&
         std::ranges::none_of(work.tiles,
                              [&](const TileRead& tile) { return is_converted(*plain.planned, work, tile); });
}

}  // namespace

void add_contraction(const Program& original, const Nest& written, Families& families) {
  Program program = original;
  if (const auto parts = split_preamble(program, written)) {
    Candidate plain(program, parts->second);
    if (plain.prepared) plain.prepared->work.preamble = parts->first;
    return plain.add_to(families);
  }
  const auto [nest, interleaving] = in_product_form(program, written);
  Candidate plain(program, nest, interleaving);
  std::vector<Candidate> rivals;
  const bool expands = plain.prepared && copies_matrices(plain) && expands_windows(program, nest);
  for (const LoadRoute route : {kByTmaBoxes, kByVectors, kByElements}) {
    if (plain.prepared && !copies_matrices(plain)) break;
    // Elements gain nothing over runs that are read where they lie.
    const auto is_in_place = [](const Candidate& rival) { return rival.prepared->before.empty(); };
    if (route == kByElements && std::ranges::any_of(rivals, is_in_place)) break;
    Candidate flat(program,
                   FlatProduct{nest, route, plain.prepared ? plain.prepared->work.advice : planning::Refusals()},
                   interleaving);
    if (flat.prepared && (!plain.prepared || expands || may_beat(flat, plain))) rivals.push_back(std::move(flat));
  }
  if (plain.prepared && !expands && gains_by_turning(*plain.planned, plain.prepared->work))
    rivals.emplace_back(program, TurnedProduct{nest}, interleaving);
  std::vector<Candidate> patched;
  if (!interleaving && !rivals.empty()) patched = patched_candidates(program, nest);
  const Rivalry rivalry{!rivals.empty(), !patched.empty()};
  if (!expands) plain.add_to(families, rivalry);
  for (Candidate& rival : rivals) rival.add_to(families, rivalry);
  for (Candidate& rival : patched) rival.add_to(families, rivalry);
}

void add_contraction(const Program& program, const GroupedProduct& grouped, Families& families) {
  Candidate copying(program, grouped);
  Candidate gathering(program, GatheringProduct{grouped});
  copying.add_to(families, {.in_load = gathering.prepared.has_value()});
  gathering.add_to(families);
}

}  // namespace tilewright::schedules
