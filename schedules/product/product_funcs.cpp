#include "schedules/product/product_funcs.h"

#include "compiler/lowering/calls.h"
#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"
#include "compiler/tensorize/limits.h"
#include "schedules/product/product_model.h"
#include "schedules/product/tile_funcs.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::Var;
using lowering::Values;
namespace hi = Halide::Internal;

// Tiles are taken in bands about this many elements wide.
constexpr int kBandWidth = 2048;

// Unlike `select`, it evaluates only one.
Expr either(const Expr& condition, const Expr& value, const Expr& otherwise) {
  using Halide::Internal::Call;
  return Call::make(value.type(), Call::if_then_else, {condition, value, otherwise}, Call::PureIntrinsic);
}

// Codes are scaled and shifted in packed 16-bit arithmetic, which chooses for itself what to fuse.
Expr unfused(Values& values, const ir::Expr& operand) {
  if (operand->op < ir::Op::Add || operand->op > ir::Op::Mul) return values(operand);
  return values.arithmetic().binary(operand->op, unfused(values, operand->operands[0]),
                                    unfused(values, operand->operands[1]));
}

class ProductFuncs {
 public:
  ProductFuncs(const TiledProduct& work, lowering::Symbols& symbols)
      : work_(work), tiling_(work.tiling), product_(work.products[0]), symbols_(symbols), values_(symbols, work.nest) {}

  lowering::Kernel build() {
    const ProductModel model(symbols_.program(), work_);
    kernel_.tensor_cores = {.operand_type = product_.type,
                            .is_tf32 = product_.is_tf32,
                            .persists = is_hopper() && tiling_.store != kThroughShared,
                            .band = std::max(kBandWidth / (tiling_.tile_m * tiling_.cluster_m), 1),
                            .stores_along_rows = model.stored_side() == tiling_.swap,
                            .staging_bytes = model.staging_bytes(tiling_),
                            .evicts_first = tiling_.evict != 0,
                            .shares_scales = tiling_.share_scales != 0,
                            .warm_bytes = tiling_.warm * kWarmBytes,
                            .lead_bytes = tiling_.lead * kLeadBytes,
                            .registers = model.granted_registers(tiling_)};
    if (work_.handover >= 0) kernel_.tensor_cores->stream = {model.most_blocks(tiling_), work_.handover};
    std::vector<ir::Loop> rows = {product_.axes[tiling_.swap], product_.axes[1 - tiling_.swap]};
    for (auto row = work_.nest.rows.rbegin(); row != work_.nest.rows.rend(); ++row) {
      if (!is_loop_of(rows, row->index)) rows.push_back(*row);
    }
    if (work_.has_grouped_rows()) {
      rows[tiling_.swap] = work_.groups->member;
      std::erase_if(rows, [&](const ir::Loop& row) { return row.index == work_.groups->group.index; });
      rows.insert(rows.begin() + 2, work_.groups->tile);
    }
    for (const ir::Loop& row : rows) {
      values_.bind(row, vars_.emplace_back("row" + std::to_string(vars_.size())), 1024);
      kernel_.extents.push_back(symbols_.extent(row.extent));
    }
    if (work_.groups) define_range(*work_.groups);
    if (work_.live) {
      first_live_tile_ = Halide::cast<int>(values_(work_.live->begin)) / tiling_.tile_k;
      live_end_ = Halide::cast<int>(values_(work_.live->end));
    }
    define_sums();
    define_stores();
    schedule();
    return kernel_;
  }

 private:
  Halide::Type sum_type() const { return kernel_.tensor_cores->sum_type(); }

  bool is_hopper() const { return symbols_.program().target.capability >= 90; }

  // What a task reads of its group, once.
  void define_range(const ProductGroups& groups) {
    std::vector<Expr> values = {Halide::cast<int>(values_(groups.first)), Halide::cast<int>(values_(groups.length)),
                                Halide::cast<int>(values_(groups.is_in_place))};
    if (!groups.cut_depth) values.push_back(values_(groups.group_of_tile));
    range_(vars_) = Halide::Tuple(values);
    std::vector<Expr> at(vars_.begin(), vars_.end());
    at[0] = at[1] = 0;
    first_ = range_(at)[0];
    // Halide needs a bound for the loop over slices.
    length_ = Halide::clamp(range_(at)[1], 0, static_cast<int>(plan::kMaxExtent));
    is_moved_ = range_(at)[2] == 0;
    if (groups.cut_depth) return;
    values_.bind(groups.group, range_(at)[3]);
    values_.bind(product_.axes[0], first_ + vars_[tiling_.swap], 1024);
  }

  // k is split in whole tiles; the copies read zeros past its end.
  Expr tiles() const {
    if (work_.live) return (live_end_ + (tiling_.tile_k - 1)) / tiling_.tile_k - first_live_tile_;
    const Expr depth = work_.has_grouped_depth() ? length_ : symbols_.extent(product_.depth.extent);
    return (depth + (tiling_.tile_k - 1)) / tiling_.tile_k;
  }
  Expr slices_in_part() const { return (tiles() + (tiling_.parts - 1)) / tiling_.parts; }
  Expr first_slice(const Expr& in_cluster) const {
    return (work_.part ? values_.index(work_.part->index) : in_cluster) * slices_in_part();
  }

  // A Func of a line and a place in it, then of the slice, the part and the batches.
  // `place` is the present term's along the tile's depth.
  Expr staged(const TileRead& tile, const Expr& place) {
    const Var& side = vars_[tile.side == tiling_.swap ? 0 : 1];
    const Var depth("depth");
    const Var slice("slice");
    const Var part("part");
    Values values = values_.fresh();
    const Expr term = (first_live_tile_ + first_slice(part) + slice) * tiling_.tile_k + depth * tile.group;
    if (tile.choice) values.define(tile.choice, depth);
    values.bind(product_.depth, work_.has_grouped_depth() ? first_ + term : term,
                int64_t{tiling_.tile_k} * tiling_.parts);
    std::vector<Var> arguments = {depth, side, slice, part};
    std::vector<Expr> at = {place, tile.axis < 0 ? 0 : Expr(side), depth_[1], depth_[2]};
    if (is_depth_major(tile)) {
      std::swap(arguments[0], arguments[1]);
      std::swap(at[0], at[1]);
    }
    arguments.insert(arguments.end(), vars_.begin() + 2, vars_.end());
    at.insert(at.end(), vars_.begin() + 2, vars_.end());
    const int line_axis = is_depth_major(tile) ? tile.axis : tile.depth_axis;
    Func& copy = copies_.emplace_back(lowering::named_func("tile" + std::to_string(copies_.size())));
    if (tile.source) {
      copy(arguments) = sourced_element(symbols_, values, *tile.source, sum_type());
      kernel_.tensor_cores->copies[copy.name()] = {.line_axis = tile.source->line_axis, .load = tile.source->load};
      return copy(at);
    }
    const auto element_of = [&](int tensor) {
      const ir::Expr read = symbols_.program().read(tensor, tile.read->operands);
      const Expr element = copied_element(symbols_, values, read, line_axis);
      if (!tile.table) return Halide::cast(tile.axis < 0 ? Halide::Int(32) : sum_type(), element);
      values.bind(tile.code, hi::Call::make(Halide::Int(32), lowering::kCode, {element}, hi::Call::PureExtern));
      return values(tile.table);
    };
    Expr element = element_of(tile.read->id);
    if (tile.twin >= 0) element = either(is_moved_, element, element_of(tile.twin));
    if (work_.has_grouped_depth()) element = either(term < length_, element, Halide::Internal::make_zero(sum_type()));
    copy(arguments) = element;
    kernel_.tensor_cores->copies[copy.name()] = {.line_axis = line_axis, .packing = tile.packing};
    return copy(at);
  }

  // Each index is rounded down as far as the scales allow, which shows where they are the same.
  void bind_for_scales(Values& values) const {
    const Promotion promotion(work_);
    const Expr run = depth_[0] / promotion.length() * promotion.length();
    values.bind(product_.depth, (first_live_tile_ + first_slice(depth_[2]) + depth_[1]) * tiling_.tile_k + run,
                int64_t{tiling_.tile_k} * (tiling_.parts + 1));
    for (int side = 0; side < 2; ++side) {
      const int axis = product_.axes[side].index;
      const int tile = tiling_.tile(side);
      if (promotion.is_uniform(tiling_, side)) values.rebind(axis, values.index(axis) / tile * tile);
    }
  }

  void define_sums() {
    depth_ = lowering::named_domain(
        {{"depth", tiling_.tile_k}, {"slice", 2}, {lowering::kClusterLoop, work_.part ? 1 : tiling_.parts}});
    Values values = values_.fresh();
    ir::ExprMap<Expr> elements;
    for (const TileRead& tile : work_.tiles) {
      Expr place = tile.depth_axis < 0 ? 0 : depth_[0] / tile.group;
      if (tile.choice) {
        // Halide finds the bounds only from the clamp, which LLVM then drops.
        const Expr unsigned_place = Halide::min(Halide::cast<uint32_t>(elements.at(tile.choice)), tile.choices - 1);
        place = Halide::clamp(Halide::cast<int>(unsigned_place), 0, tile.choices - 1);
      }
      const Expr& element = elements[tile.read] = staged(tile, place);
      values.define(sum_type() == Halide::Float(32) ? ir::cast(ElementType::F32, tile.read) : tile.read, element);
    }

    if (is_narrow_float(product_.type)) bind_for_scales(values);
    const size_t count = work_.products.size();
    sums_(vars_) = Halide::Tuple(std::vector<Expr>(count, Halide::Internal::make_zero(sum_type())));
    std::vector<Expr> updates;
    for (size_t i = 0; i < count; ++i) {
      const auto& operands = work_.products[i].operands;
      updates.push_back(
          add_product(sum(i), unfused(values, operands[tiling_.swap]), values(operands[1 - tiling_.swap])));
    }
    sums_(vars_) = Halide::Tuple(updates);
    Expr slices = Halide::min(slices_in_part(), tiles() - first_slice(depth_[2]));
    if (work_.groups && !is_number(work_.groups->is_wanted, 1))
      slices = slices * Halide::cast<int>(values_(work_.groups->is_wanted));
    lowering::set_loop_extent(kernel_, sums_, 0, depth_[1], slices);
  }

  Expr sum(size_t which) const {
    return work_.products.size() == 1 ? Expr(sums_(vars_)) : Expr(sums_(vars_)[static_cast<int>(which)]);
  }

  void define_stores() {
    for (size_t i = 0; i < work_.sums.size(); ++i) {
      const ir::Expr& factor = work_.products[i].factor;
      const Expr total = factor->type == ElementType::F32 ? Halide::cast<float>(sum(i)) : sum(i);
      values_.define(work_.sums[i],
                     is_number(factor, 1) ? total : values_.arithmetic().binary(ir::Op::Mul, total, values_(factor)));
    }
    kernel_.root = lowering::named_func("results");
    std::vector<ir::Loop> overhanging = work_.nest.rows;
    if (work_.has_grouped_rows()) {
      const ProductGroups& groups = *work_.groups;
      std::erase_if(overhanging,
                    [&](const ir::Loop& row) { return is_loop_of({groups.group, product_.axes[0]}, row.index); });
      overhanging.push_back({groups.member.index, groups.length});
      values_.define(groups.length, length_);
    }
    if (work_.has_grouped_rows() || (tiling_.stores_by_tma() && kernel_.tensor_cores->stores_along_rows))
      kernel_.tensor_cores->copies[kernel_.root.name()] = {.run = 1};
    std::vector<Expr> stores;
    for (const Store& store : work_.nest.phases[0].stores) stores.push_back(values_.write(store, overhanging));
    kernel_.tensor_cores->routes[kernel_.root.name()] = static_cast<StoreRoute>(tiling_.store);
    kernel_.root(vars_) = lowering::shared_once(lowering::stores_call(0, stores));
  }

  void schedule() {
    constexpr auto kOverhang = Halide::TailStrategy::RoundUp;
    const Var row("row");
    const Var column("column");
    const Var in_cluster("in_cluster");
    const Var& m = vars_[tiling_.swap];
    const Var& n = vars_[1 - tiling_.swap];
    const Var& multicast = tiling_.cluster_m > 1 ? m : n;
    Func& root = kernel_.root;
    root.tile(vars_[0], vars_[1], row, column, tiling_.rows(), tiling_.columns(), kOverhang)
        .split(multicast, multicast, in_cluster, tiling_.cluster_m * tiling_.cluster_n, kOverhang)
        .reorder(row, column, in_cluster, m, n)
        .gpu_blocks(in_cluster);
    for (const Var& var : vars_) root.gpu_blocks(var);
    if (work_.groups) range_.compute_at(root, in_cluster).store_in(Halide::MemoryType::Register);
    if (work_.has_grouped_rows()) {
      // The tiles of all groups take the place of m, so that the tasks that run together share weights.
      root.reorder(vars_[2], n, m);
      kernel_.loop_extents[root.name() + ".s0." + vars_[2].name()] =
          Halide::min(values_(work_.groups->live_tiles), kernel_.extents[2]);
    }

    sums_.compute_at(root, in_cluster).store_in(Halide::MemoryType::Register);
    if (is_hopper() && !is_narrow_float(product_.type) &&
        engine_of(symbols_.program(), work_) == tensorize::Engine::Fragments &&
        (tiling_.overlap || ProductModel(symbols_.program(), work_).converted_side() < 0))
      sums_.async();
    on_warpgroups(sums_, depth_, tiling_.rows(), tiling_.warpgroups).gpu_blocks(depth_[2]);
    for (Func& copy : copies_) {
      copy.compute_at(sums_, depth_[1])
          .store_in(Halide::MemoryType::GPUShared)
          .hoist_storage(sums_, depth_[2])
          .ring_buffer(tiling_.stages);
    }
  }

  const TiledProduct& work_;
  const ProductTiling& tiling_;
  const Contraction& product_;
  lowering::Symbols& symbols_;
  Values values_;
  lowering::Kernel kernel_;
  std::vector<Var> vars_;
  std::vector<Func> copies_;
  Func sums_ = lowering::named_func("sums");
  Halide::RDom depth_;
  Func range_ = lowering::named_func("range");
  Expr first_;
  Expr length_;
  Expr is_moved_;
  Expr first_live_tile_ = 0;
  Expr live_end_;
};

}  // namespace

lowering::Kernel schedule(const TiledProduct& work, lowering::Symbols& symbols) {
  return ProductFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
