#include "schedules/product/product_funcs.h"

#include "compiler/lowering/calls.h"
#include "compiler/lowering/values.h"
#include "compiler/planning/algebra.h"
#include "schedules/product/product_model.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using Halide::Expr;
using Halide::Func;
using Halide::Var;
using lowering::Values;

// Tiles are taken in bands about this many elements wide.
constexpr int kBandWidth = 2048;

class ProductFuncs {
 public:
  ProductFuncs(const TiledProduct& work, lowering::Symbols& symbols)
      : work_(work), tiling_(work.tiling), product_(work.products[0]), symbols_(symbols), values_(symbols, work.nest) {}

  lowering::Kernel build() {
    const ProductModel model(symbols_.program(), work_);
    kernel_.tensor_cores = {.operand_type = product_.type,
                            .store = static_cast<lowering::TensorCoreDirectives::Store>(tiling_.store),
                            .stores_along_rows = model.stored_side() == tiling_.swap,
                            .band = std::max(kBandWidth / (tiling_.tile_m * tiling_.cluster_m), 1),
                            .overlap_conversion = tiling_.overlap != 0,
                            .evicts_first = tiling_.evict != 0,
                            .warm_bytes = tiling_.warm * kWarmBytes,
                            .lead_bytes = tiling_.lead * kLeadBytes,
                            .registers = model.registers(tiling_)};
    if (work_.handover >= 0) kernel_.tensor_cores->stream = {model.most_blocks(tiling_), work_.handover};
    std::vector<ir::Loop> rows = {product_.axes[tiling_.swap], product_.axes[1 - tiling_.swap]};
    for (auto row = work_.nest.rows.rbegin(); row != work_.nest.rows.rend(); ++row) {
      if (!is_loop_of(rows, row->index)) rows.push_back(*row);
    }
    for (const ir::Loop& row : rows) {
      values_.bind(row, vars_.emplace_back("row" + std::to_string(vars_.size())), 1024);
      kernel_.extents.push_back(symbols_.extent(row.extent));
    }
    define_sums();
    define_stores();
    schedule();
    return kernel_;
  }

 private:
  Halide::Type sum_type() const { return kernel_.tensor_cores->sum_type(); }

  Expr staged(const TileRead& tile, Values& values) {
    const ir::Tensor& tensor = symbols_.program().tensor(tile.read->id);
    Values copier = values_.fresh();
    std::vector<Var> coordinates;
    std::vector<ir::Expr> indices;
    std::vector<Expr> at;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const ir::Loop own{-1 - static_cast<int>(axis), tensor.shape[axis]};
      copier.bind(own, coordinates.emplace_back("axis" + std::to_string(axis)));
      indices.push_back(ir::index(own.index));
      // Halide needs bounds for a position that comes from data.
      const Expr position = values.position(tile.read->operands[axis]);
      const bool is_tiled = static_cast<int>(axis) == tile.axis || static_cast<int>(axis) == tile.depth_axis;
      at.push_back(is_tiled ? position : Halide::clamp(position, -1, static_cast<int>(plan::kMaxExtent)));
    }
    Func& copy = copies_.emplace_back(lowering::named_func("tile" + std::to_string(copies_.size())));
    copy(coordinates) = Halide::cast(sum_type(), copier(symbols_.program().read(tile.read->id, indices)));
    kernel_.tensor_cores->staged[copy.name()] = {tile.read->id, tile.side == tiling_.swap, tile.axis, tile.depth_axis,
                                                 tile.group};
    return copy(at);
  }

  // k is split in whole tiles; the copies read zeros past its end.
  void define_sums() {
    const Expr tiles = (symbols_.extent(product_.depth.extent) + (tiling_.tile_k - 1)) / tiling_.tile_k;
    const Expr steps = (tiles + (tiling_.parts - 1)) / tiling_.parts;
    depth_ = lowering::named_domain(
        {{"depth", tiling_.tile_k}, {"step", 2}, {lowering::kClusterLoop, work_.part ? 1 : tiling_.parts}});
    const Expr first = (work_.part ? values_.index(work_.part->index) : Expr(depth_[2])) * steps;
    Values values = values_.fresh();
    values.bind(product_.depth, (first + depth_[1]) * tiling_.tile_k + depth_[0],
                int64_t{tiling_.tile_k} * tiling_.parts);
    for (const TileRead& tile : work_.tiles)
      values.define(sum_type().is_float() ? ir::cast(ElementType::F32, tile.read) : tile.read, staged(tile, values));

    const size_t count = work_.products.size();
    sums_(vars_) = Halide::Tuple(std::vector<Expr>(count, Halide::Internal::make_zero(sum_type())));
    std::vector<Expr> updates;
    for (size_t i = 0; i < count; ++i) {
      const auto& operands = work_.products[i].operands;
      const Expr term =
          values.arithmetic().binary(ir::Op::Mul, values(operands[tiling_.swap]), values(operands[1 - tiling_.swap]));
      updates.push_back(values.arithmetic().binary(ir::Op::Add, sum(i), term));
    }
    sums_(vars_) = Halide::Tuple(updates);
    lowering::set_loop_extent(kernel_, sums_, 0, depth_[1], Halide::min(steps, tiles - first));
  }

  Expr sum(size_t which) const {
    return work_.products.size() == 1 ? Expr(sums_(vars_)) : Expr(sums_(vars_)[static_cast<int>(which)]);
  }

  void define_stores() {
    for (size_t i = 0; i < work_.sums.size(); ++i) {
      const ir::Expr& factor = work_.products[i].factor;
      const Expr total = is_float(factor->type) ? Halide::cast<float>(sum(i)) : sum(i);
      values_.define(work_.sums[i],
                     is_number(factor, 1) ? total : values_.arithmetic().binary(ir::Op::Mul, total, values_(factor)));
    }
    std::vector<Expr> stores;
    for (const Store& store : work_.nest.phases[0].stores) stores.push_back(values_.write(store, work_.nest.rows));
    kernel_.root = lowering::named_func("results");
    kernel_.root(vars_) = lowering::shared_once(lowering::stores_call(0, stores));
  }

  void schedule() {
    constexpr auto kOverhang = Halide::TailStrategy::RoundUp;
    const Var row("row");
    const Var column("column");
    const Var peer(lowering::kMulticastLoop);
    const Var warpgroup("warpgroup");
    const Var& m = vars_[tiling_.swap];
    const Var& n = vars_[1 - tiling_.swap];
    const Var& multicast = tiling_.cluster_m > 1 ? m : n;
    Func& root = kernel_.root;
    root.tile(vars_[0], vars_[1], row, column, tiling_.rows(), tiling_.columns(), kOverhang)
        .split(multicast, multicast, peer, tiling_.cluster_m * tiling_.cluster_n, kOverhang)
        .reorder(row, column, peer, m, n)
        .gpu_blocks(peer);
    for (const Var& var : vars_) root.gpu_blocks(var);

    sums_.compute_at(root, peer).store_in(Halide::MemoryType::Register);
    sums_.update()
        .allow_race_conditions()
        .split(vars_[0], warpgroup, row, tiling_.rows() / tiling_.warpgroups, kOverhang)
        .reorder(depth_[0], vars_[1], row, warpgroup, depth_[1], depth_[2])
        .gpu_threads(warpgroup)
        .gpu_blocks(depth_[2]);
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
};

}  // namespace

lowering::Kernel schedule(const TiledProduct& work, lowering::Symbols& symbols) {
  return ProductFuncs(work, symbols).build();
}

}  // namespace tilewright::schedules
