#include "schedules/product/operands.h"

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/layout.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;
using tensorize::kMaxTmaRank;
using tensorize::kTmaAlignmentBits;

constexpr int64_t kDeepestTile = 256;
constexpr size_t kMaxConversionNodes = 40;
constexpr double kMaxCopiedElements = 0x1p31;

class Preparer {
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
    if (operand->op == Op::Read && half_type_of(program_, operand) && add_tile(operand, 1)) return operand;
    // Only one side can come from registers.
    const bool may_convert = may_convert_ && std::ranges::none_of(out_.work.tiles, [&](const TileRead& tile) {
                               return tile.side != side_ && is_converted(program_, out_.work, tile);
                             });
    if (is_integer(product_->type)) return from_bytes(operand, may_convert);
    if (Expr converted = may_convert ? from_integers(operand) : nullptr) return converted;
    return copied(operand, product_->type, 1);
  }

  // Tensor cores read bytes from shared memory only where they run along k.
  Expr from_bytes(const Expr& operand, bool may_convert) {
    const ElementType type = *byte_type_of(program_, operand);
    const bool is_stored = operand->op == Op::Read && program_.tensor(operand->id).type == type;
    if (is_stored && (may_convert || is_contiguous(program_, operand, depth())) && add_tile(operand, 1)) return operand;
    return copied(operand, type, 1, !may_convert);
  }

  // A tensor map cannot describe an empty tensor, so an axis may be empty only where there is nothing to multiply.
  bool has_elements(const Expr& extent, int group) const {
    return Bounds(program_).of(extent).min > 0 || same_value(extent, ceil_div(product_->depth.extent, group)) ||
           std::ranges::any_of(rows_, [&](const ir::Loop& row) { return same_value(extent, row.extent); });
  }

  // `group` is 0 for a read that does not depend on k.
  bool add_tile(const Expr& read, int group) {
    const ir::Tensor& tensor = program_.tensor(read->id);
    const int rank = static_cast<int>(read->operands.size());
    if (rank > kMaxTmaRank || bits_of(tensor.type) > 32 || has_reduction(read) ||
        writes(program_, out_.work.nest, read->id))
      return false;
    TileRead tile{read, side_, -1, -1, std::max(group, 1)};
    for (int i = 0; i < rank; ++i) {
      const Expr& position = read->operands[i];
      if (!has_elements(tensor.shape[i], tile.group)) return false;
      const bool uses_axis = ir::uses_index(position, axis());
      if (ir::uses_index(position, depth())) {
        // Past the end of k the tile must be zeros, which holds only past the end of the tensor. A slice of whole tiles
        // has no such end.
        const Expr start =
            group > 1 ? ir::integer(0) : ir::rewrite(ir::substitute(position, {{depth(), ir::integer(0)}}), folded);
        const Expr& length = product_->depth.extent;
        const bool ends_with_k = group > 1 || same_value(tensor.shape[i], start + length) ||
                                 constant_of(length).value_or(1) % kDeepestTile == 0;
        if (tile.depth_axis >= 0 || !ends_with_k ||
            (!is_number(start, 0) && (!constant_of(start) || bits_of(tensor.type) != 16)) ||
            !same_value(position, ir::index(depth()) / tile.group + start))
          return false;
        tile.depth_axis = i;
      } else if (uses_axis) {
        if (tile.axis >= 0 || slope(position, axis()) != 1) return false;
        tile.axis = i;
      }
    }
    const bool runs_along_memory = tile.axis == rank - 1 || (tile.depth_axis == rank - 1 && group == 1);
    if (tile.axis < 0 || !runs_along_memory) return false;

    const int grain = kTmaAlignmentBits / bits_of(tensor.type);
    std::vector<int64_t> multiples = out_.work.size_multiples;
    const Expr start = ir::rewrite(
        ir::substitute(read->operands.back(), {{axis(), ir::integer(0)}, {depth(), ir::integer(0)}}), folded);
    const bool is_padded = program_.storage(read->id).row_multiple % grain == 0;
    if (!ir::is_size_expr(start) || !assume_multiple(program_, start, grain, multiples) ||
        (!is_padded && !assume_multiple(program_, tensor.shape.back(), grain, multiples))) {
      return false;
    }
    out_.work.size_multiples = multiples;
    if (std::ranges::none_of(out_.work.tiles, [&](const TileRead& known) { return ir::equal(known.read, read); }))
      out_.work.tiles.push_back(tile);
    return true;
  }

  // Computes `value` into the workspace, and reads it from there.
  Expr copied(const Expr& value, ElementType type, int group, bool needs_depth_last = false) {
    std::vector<ir::Loop> loops = loops_used(value, rows_);
    std::erase_if(loops, [&](const ir::Loop& row) { return row.index == axis(); });
    std::vector<Expr> indices = indices_of(loops);
    loops.push_back(product_->axes[side_]);
    indices.push_back(ir::index(axis()));
    Expr element = value;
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
    }
    if (loops.size() > kMaxTmaRank || Bounds(program_).most(extents_of(loops)) > kMaxCopiedElements) return nullptr;
    const int copy =
        program_.add_temporary("operand", type, extents_of(loops), Place::Workspace, kTmaAlignmentBits / bits_of(type));
    out_.before.push_back(launch_of(program_, program_.define(copy, loops, element)));
    const Expr read = program_.read(copy, indices);
    return add_tile(read, group) ? read : nullptr;
  }

  // How many values of k share the value of `expr`: 0 for all of them.
  std::optional<int> group_of(const Expr& expr) const {
    int64_t group = 0;
    const Expr rest = replace_outermost(expr, [&](const Expr& e) -> Expr {
      const std::optional<int64_t> length = group_length(e, depth());
      if (!length || *length % tensorize::fragment_depth(product_->type) != 0 || (group != 0 && group != *length))
        return nullptr;
      group = *length;
      return ir::integer(0);
    });
    return ir::uses_index(rest, depth()) ? std::nullopt : std::optional<int>(group);
  }

  // The operand as f32 arithmetic on tiles, if it is sums and products of one tile of integers and of values that
  // change slowly along k.
  Expr from_integers(const Expr& operand) {
    std::vector<Expr> codes = outermost(operand, [&](const Expr& e) { return e->op == Op::Read && !group_of(e); });
    if (codes.size() != 1 || node_count(operand) > kMaxConversionNodes) return nullptr;
    const ElementType type = program_.tensor(codes[0]->id).type;
    Bounds bounds(program_);
    const std::function<bool(const Expr&)> is_simple = [&](const Expr& e) {
      const bool is_exact =
          e->type == ElementType::F32 || (e->type == ElementType::I64 && bounds.of(e).within({-(1 << 24), 1 << 24}));
      if (!is_exact || ir::equal(e, codes[0]) || group_of(e)) return is_exact;
      const bool keeps_value =
          e->op == Op::Cast &&
          (e->cast_type == ElementType::F32 ||
           (e->cast_type == product_->type && (e == operand || ir::equal(e->operands[0], codes[0]))));
      return (keeps_value || (e->op >= Op::Add && e->op <= Op::Mul)) && std::ranges::all_of(e->operands, is_simple);
    };
    if (!is_integer(type) || bits_of(type) > 8 || !is_simple(operand) || !add_tile(codes[0], 1)) return nullptr;

    bool failed = false;
    const std::function<Expr(const Expr&)> in_floats = [&](const Expr& e) -> Expr {
      if (e->op == Op::Real || e->op == Op::Integer)
        return e->op == Op::Real ? e : ir::number(e->integer, ElementType::F32);
      const bool widens =
          e->op == Op::Cast && e->cast_type == ElementType::F32 && e->operands[0]->type == ElementType::I64;
      const auto group = group_of(e);
      if (ir::equal(e, codes[0])) return ir::cast(ElementType::F32, e);
      if (e->op == Op::Cast && (widens || !group)) return in_floats(e->operands[0]);
      if (!group) return ir::binary(e->op, in_floats(e->operands[0]), in_floats(e->operands[1]));
      if (e->op == Op::Read && program_.tensor(e->id).type != ElementType::Bool && add_tile(e, *group))
        return ir::cast(ElementType::F32, e);
      const bool fits_half = half_type_of(program_, e) == product_->type ||
                             (e->type == ElementType::I64 && bounds.of(e).within({-256, 256}));
      const Expr copy = copied(e, fits_half ? product_->type : ElementType::F32, *group);
      failed = failed || !copy;
      return copy ? copy : ir::real(0, ElementType::F32);
    };
    const Expr converted = in_floats(operand);
    return failed ? nullptr : converted;
  }

  Program& program_;
  PreparedProduct& out_;
  std::vector<ir::Loop> rows_;
  bool may_convert_;
  std::vector<std::pair<Expr, Expr>> done_;
  const Contraction* product_ = nullptr;
  int side_ = 0;
};

// Converted integers that lie across k decide which rows a thread holds, so two products must agree on that.
bool rows_agree(const Program& program, const TiledProduct& work) {
  std::array<std::set<int>, 2> widths;
  for (const TileRead& tile : work.tiles) {
    const bool decides = is_converted(program, work, tile) && !is_depth_major(tile);
    if (is_per_element(tile)) widths[tile.side].insert(decides ? bits_of(program.tensor(tile.read->id).type) : 0);
  }
  return widths[0].size() == 1 && widths[1].size() == 1;
}

}  // namespace

bool is_converted(const Program& program, const TiledProduct& work, const TileRead& tile) {
  return is_per_element(tile) && tensorize::passes_through_registers(program.tensor(tile.read->id).type,
                                                                     is_depth_major(tile), work.products[0].type);
}

std::optional<PreparedProduct> prepare_product(Program& program, const Nest& nest) {
  PreparedProduct out{{},
                      {.nest = nest,
                       .sums = row_reductions(program, nest),
                       .size_multiples = std::vector<int64_t>(program.sizes.size(), 1)}};
  TiledProduct& work = out.work;
  if (nest.phases.size() != 1 || !nest.phases[0].spread.empty() || work.sums.empty() || work.sums.size() > 2)
    return std::nullopt;
  for (const Expr& sum : work.sums) {
    auto product = match_contraction(program, sum, nest.rows);
    if (product && !work.products.empty()) product = as_partner(work.products[0], *product);
    if (!product || Bounds(program).most(joined(extents_of(nest.rows), {product->depth.extent})) == 0)
      return std::nullopt;
    work.products.push_back(*product);
  }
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
