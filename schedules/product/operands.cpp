#include "schedules/product/operands.h"

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/layout.h"
#include "compiler/tensorize/limits.h"
#include "schedules/product/coded_operand.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;
using tensorize::kMaxTmaRank;
using tensorize::kTmaAlignmentBits;

constexpr int64_t kDeepestTile = 256;
constexpr double kMaxCopiedElements = 0x1p31;

class Preparer : TileSource {
 public:
  Preparer(Program& program, PreparedProduct& out, bool may_convert)
      : program_(program), out_(out), rows_(out.work.nest.rows), may_convert_(may_convert) {}

  bool prepare(Contraction& product) {
    product_ = &product;
    for (side_ = 1; side_ >= 0; --side_) {
      Expr& operand = product.operands[side_];
      const auto known = std::ranges::find_if(done_, [&](const auto& pair) { return ir::equal(pair.first, operand); });
      operand = known != done_.end() ? known->second : done_.emplace_back(operand, prepared(operand)).second;
      if (!operand) return false;
    }
    return true;
  }

 private:
  int axis() const { return product_->axes[side_].index; }
  int depth() const { return product_->depth.index; }

  Expr prepared(const Expr& operand) {
    if (is_half(product_->type) && operand->op == Op::Read && half_type_of(program_, operand) && add_tile(operand, 1))
      return operand;
    // Only one side can come from registers.
    const bool may_convert = may_convert_ && std::ranges::none_of(out_.work.tiles, [&](const TileRead& tile) {
                               return tile.side != side_ && is_converted(program_, out_.work, tile);
                             });
    if (is_integer(product_->type)) return from_bytes(operand, *byte_type_of(program_, operand), may_convert);
    if (bits_of(product_->type) >= 32) return from_wide_floats(operand, may_convert);
    if (is_narrow_float(product_->type)) return from_fp8(*as_scaled_fp8(program_, operand, depth()), may_convert);
    if (Expr converted = may_convert ? from_codes() : nullptr) return converted;
    return copied(operand, product_->type, 1);
  }

  // Tensor cores read bytes from shared memory only where they run along k.
  Expr from_bytes(const Expr& operand, ElementType type, bool may_convert) {
    const bool is_stored = operand->op == Op::Read && program_.tensor(operand->id).type == type;
    if (is_stored && (may_convert || is_contiguous(program_, operand, depth())) && add_tile(operand, 1)) return operand;
    return copied(operand, type, 1, !may_convert);
  }

  // So it is with TF32 on Hopper, whose copies round it. Other engines take a tile whichever way it lies.
  Expr from_wide_floats(const Expr& operand, bool may_convert) {
    const Expr read = product_->is_tf32 && operand->op == Op::Tf32 ? operand->operands[0] : operand;
    const bool is_stored = read->op == Op::Read && program_.tensor(read->id).type == product_->type;
    if (is_stored && (may_convert || is_contiguous(program_, read, depth())) && add_tile(read, 1)) return read;
    return copied(operand, product_->type, 1, !may_convert);
  }

  // The multiplying threads read the scales themselves, wherever they lie.
  Expr from_fp8(const ScaledFp8& operand, bool may_convert) {
    Expr read = from_bytes(operand.value, operand.type, may_convert);
    if (!read || is_number(operand.scale, 1)) return read;
    const auto changes = [&](const Expr& e) { return e->op == Op::Read && writes(program_, out_.work.nest, e->id); };
    if (ir::any_node(operand.scale, changes)) return nullptr;
    // Past the end of k a scale need not be finite.
    const Expr& length = product_->depth.extent;
    if (constant_of(length).value_or(1) % kDeepestTile == 0) return read * operand.scale;
    return read * choose(less(ir::index(depth()), length), operand.scale, ir::real(0, ElementType::F32));
  }

  Expr from_codes() {
    const PreparedProduct before = out_;
    Refusals advice;
    Expr operand = as_coded_operand(program_, *product_, side_, *this, advice);
    if (!operand) out_ = before;
    out_.work.advice = joined(out_.work.advice, advice);
    return operand;
  }

  // A tensor map cannot describe an empty tensor, so an axis may be empty only where there is nothing to multiply.
  bool has_elements(const Expr& extent, const TileRead& tile) const {
    const auto covers = [&](const Expr& length) {
      return same_value(extent, length) ||
             same_value(extent, ceil_div(length, tile.packing.period()) * tile.packing.elements);
    };
    return Bounds(program_).of(extent).min > 0 || covers(ceil_div(product_->depth.extent, tile.group)) ||
           std::ranges::any_of(rows_, [&](const ir::Loop& row) { return covers(row.extent); });
  }

  // Whether the tile's position on an axis of its tensor follows k.
  bool runs_along_depth(const TileRead& tile, int tensor_axis) const {
    const ir::Tensor& tensor = program_.tensor(tile.read->id);
    const Expr& position = tile.read->operands[tensor_axis];
    if (tile.choice) return ir::equal(position, tile.choice);
    const Expr step = tensor_axis == tile.packed_axis
                          ? ir::index(depth()) / tile.packing.period() * tile.packing.elements
                          : ir::index(depth()) / tile.group;
    if (tile.group > 1) return same_value(position, step);
    // Past the end of k the tile must be zeros, which holds only past the end of the tensor, unless it is finite and
    // meets the other operand's zeros. A slice of whole tiles has no such end.
    const Expr start = ir::rewrite(ir::substitute(position, {{depth(), ir::integer(0)}}), folded);
    const Expr& length = product_->depth.extent;
    const Packing::Coding coding = tile.packing.coding;
    const bool is_finite = coding != Packing::Whole && coding != Packing::E4M3 && coding != Packing::E5M2;
    const Expr end = ir::rewrite(ir::substitute(position, {{depth(), length}}), folded);
    const Expr& extent = tensor.shape[tensor_axis];
    const bool ends_before_k = constant_of(extent).value_or(INT64_MAX) < constant_of(end).value_or(0);
    const bool ends_with_k =
        is_finite || same_value(extent, end) || ends_before_k || constant_of(length).value_or(1) % kDeepestTile == 0;
    return ends_with_k &&
           (is_number(start, 0) || (constant_of(start) && (is_half(tensor.type) || bits_of(product_->type) >= 32))) &&
           same_value(position, step + start);
  }

  // Finds the tensor's axes that the tile runs along.
  bool find_axes(TileRead& tile) const {
    const ir::Tensor& tensor = program_.tensor(tile.read->id);
    const int rank = static_cast<int>(tensor.shape.size());
    for (int i = 0; i < rank; ++i) {
      const Expr& position = tile.read->operands[i];
      if (!has_elements(tensor.shape[i], tile)) return false;
      if (ir::uses_index(position, depth())) {
        if (tile.depth_axis >= 0 || !runs_along_depth(tile, i)) return false;
        tile.depth_axis = i;
      } else if (ir::uses_index(position, axis())) {
        if (tile.axis >= 0 || (i != tile.packed_axis && slope(position, axis()) != 1)) return false;
        tile.axis = i;
      }
    }
    // A box of a side may start anywhere within a vector, but not within a byte.
    const bool starts_anywhere = !is_per_element(tile) && (is_depth_major(tile) || tile.packing.period() > 1);
    return std::max(tile.axis, tile.depth_axis) == rank - 1 && !(starts_anywhere && is_packed(tensor.type));
  }

  bool add_tiles(const std::vector<TileRead>& tiles) override {
    const TiledProduct before = out_.work;
    if (std::ranges::all_of(tiles, [&](const TileRead& tile) { return add_tile(tile); })) return true;
    out_.work = before;
    return false;
  }

  // `group` is 0 for a read that does not depend on k.
  bool add_tile(const Expr& read, int group) { return add_tile({.read = read, .side = side_, .group = group}); }

  bool add_tile(TileRead tile) {
    const Expr& read = tile.read;
    const ir::Tensor& tensor = program_.tensor(read->id);
    tile.group = std::max(tile.group, 1);
    if (tensor.shape.size() > kMaxTmaRank || bits_of(tensor.type) > std::max(bits_of(product_->type), 32) ||
        has_reduction(read) || writes(program_, out_.work.nest, read->id) || !find_axes(tile))
      return false;

    const int grain = kTmaAlignmentBits / bits_of(tensor.type);
    std::vector<int64_t> multiples = out_.work.size_multiples;
    const Expr origin = ir::substitute(read->operands.back(), {{axis(), ir::integer(0)}, {depth(), ir::integer(0)}});
    const Expr start = tile.choice && is_depth_major(tile) ? ir::integer(0) : ir::rewrite(origin, folded);
    const bool is_padded = program_.storage(read->id).row_multiple % grain == 0;
    // Each batch may have columns of its own, as the blocks of a triangle do.
    const bool is_block = is_half(tensor.type) && is_per_element(tile) && !is_depth_major(tile) && !has_read(start) &&
                          known_multiple(start, multiples) % grain == 0;
    if (!(is_block || ir::is_size_expr(start)) || !assume_multiple(program_, start, grain, multiples) ||
        (!is_padded && !assume_multiple(program_, tensor.shape.back(), grain, multiples))) {
      return false;
    }
    // Copying a few scales costs less than serving fewer sizes.
    if (tile.group > 1 && is_depth_major(tile) && multiples != out_.work.size_multiples) return false;
    out_.work.size_multiples = multiples;
    // A read stands for its tile's values, so it has only one.
    for (const TileRead& known : out_.work.tiles) {
      if (ir::equal(known.read, read)) return known.packing == tile.packing && known.table == tile.table;
    }
    out_.work.tiles.push_back(tile);
    return true;
  }

  // True, unless `loops` tell the batches apart.
  Expr is_in_live_tile(const Expr& term, const std::vector<ir::Loop>& loops) const {
    const auto& [begin, end] = *out_.work.live;
    const Expr tile = term / kDeepestTile;
    const Expr is_live = both(less(begin / kDeepestTile - 1, tile), less(tile, ceil_div(end, kDeepestTile)));
    return loops_used(is_live, loops).size() == is_live->free_indices.size() ? is_live : ir::boolean(true);
  }

  // Computes `value` into the workspace, and reads it from there.
  Expr copied(const Expr& value, ElementType type, int group) override { return copied(value, type, group, false); }

  Expr copied(const Expr& value, ElementType type, int group, bool needs_depth_last) {
    std::vector<ir::Loop> loops = loops_used(value, rows_);
    std::erase_if(loops, [&](const ir::Loop& row) { return row.index == axis(); });
    std::vector<Expr> indices = indices_of(loops);
    loops.push_back(product_->axes[side_]);
    indices.push_back(ir::index(axis()));
    Expr element = value;
    Expr is_read_by_tiles = ir::boolean(true);
    if (group > 0) {
      // The copy keeps its source's orientation, so that making it is no transposition.
      const auto lies_across = [&](const Expr& e) {
        return e->op == Op::Read && ir::uses_index(e, depth()) && is_contiguous(program_, e, axis());
      };
      const bool depth_is_last = needs_depth_last || (group == 1 && !ir::any_node(value, lies_across));
      const ir::Loop along = program_.add_loop(ceil_div(product_->depth.extent, group));
      loops.insert(loops.end() - (depth_is_last ? 0 : 1), along);
      indices.insert(indices.end() - (depth_is_last ? 0 : 1), ir::index(depth()) / group);
      element = ir::substitute(value, {{depth(), ir::index(along.index) * group}});
      if (out_.work.live && group == 1) is_read_by_tiles = is_in_live_tile(ir::index(along.index), loops);
    }
    if (loops.size() > kMaxTmaRank || Bounds(program_).most(extents_of(loops)) > kMaxCopiedElements) return nullptr;
    const int copy =
        program_.add_temporary("operand", type, extents_of(loops), Place::Workspace, kTmaAlignmentBits / bits_of(type));
    Nest copying = nest_of(program_.define(copy, loops, element));
    copying.phases[0].stores[0].guard = is_read_by_tiles;
    out_.before.push_back(launch_of(program_, copying));
    const Expr read = program_.read(copy, indices);
    return add_tile(read, group) ? read : nullptr;
  }

  Program& program_;
  PreparedProduct& out_;
  std::vector<ir::Loop> rows_;
  bool may_convert_;
  std::vector<std::pair<Expr, Expr>> done_;
  const Contraction* product_ = nullptr;
  int side_ = 0;
};

// Codes that lie across k decide which rows a thread holds, so two products must agree on that.
bool rows_agree(const Program& program, const TiledProduct& work) {
  std::array<std::set<std::vector<int>>, 2> layouts;
  for (const TileRead& tile : work.tiles) {
    if (!is_per_element(tile)) continue;
    const ElementType type = program.tensor(tile.read->id).type;
    const bool decides = is_converted(program, work, tile) && !is_depth_major(tile);
    layouts[tile.side].insert(decides ? joined({bits_of(type), tile.packing.pitch(type)}, tile.packing.places)
                                      : std::vector<int>());
  }
  return layouts[0].size() == 1 && layouts[1].size() == 1;
}

}  // namespace

bool is_converted(const Program& program, const TiledProduct& work, const TileRead& tile) {
  return is_per_element(tile) && engine_of(program, work) == tensorize::Engine::Fragments &&
         tensorize::passes_through_registers(program.tensor(tile.read->id).type, is_depth_major(tile),
                                             work.products[0].type);
}

std::optional<PreparedProduct> prepare_product(Program& program, const Nest& nest, bool skips) {
  PreparedProduct out{{},
                      {.nest = nest,
                       .sums = row_reductions(program, nest),
                       .size_multiples = std::vector<int64_t>(program.sizes.size(), 1)}};
  TiledProduct& work = out.work;
  if (nest.phases.size() != 1 || !nest.phases[0].spread.empty() || work.sums.empty() || work.sums.size() > 2)
    return std::nullopt;
  for (const Expr& sum : work.sums) {
    auto product = match_product(program, sum, nest.rows);
    if (product && !work.products.empty()) product = as_partner(work.products[0], *product);
    if (!product || Bounds(program).most(joined(extents_of(nest.rows), {product->depth.extent})) == 0)
      return std::nullopt;
    work.products.push_back(*product);
  }
  if (skips && work.sums.size() == 1) work.live = live_depth(program, nest, work.sums[0], work.products[0]);
  for (bool may_convert : {true, false}) {
    Program extended = program;
    PreparedProduct prepared = out;
    Preparer preparer(extended, prepared, may_convert);
    if (!std::ranges::all_of(prepared.work.products, [&](Contraction& product) { return preparer.prepare(product); }))
      break;
    if (!rows_agree(extended, prepared.work)) continue;
    program = std::move(extended);
    return prepared;
  }
  return std::nullopt;
}

}  // namespace tilewright::schedules
