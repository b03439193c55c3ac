#include "compiler/planning/product_forms.h"

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/guarded_sum.h"
#include "compiler/planning/limits.h"
#include "compiler/planning/linear.h"
#include "compiler/planning/live_depth.h"
#include "compiler/planning/nested_products.h"
#include "compiler/planning/operand_guards.h"
#include "compiler/planning/quotients.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

// The narrowest group that is worth a tile: of a single sum, and of a window, which has more terms for its bytes.
constexpr double kLeastGroupSide = 8;
constexpr double kLeastWindowedGroupSide = 4;
// A side this long fills a tile without the residues.
constexpr double kFullSide = 128;
// The rows that share a range of terms. The long block allows any tile, and wastes little of a side of eight or more.
constexpr int64_t kShortBlock = 128;
constexpr int64_t kLongBlock = 256;
// Of neighbouring results along a side, the fewest that fill a sector of memory.
constexpr int64_t kShortestStoredRun = 16;
// An image with this many pixels, in a multiple of 16 bytes, wastes little of its last tile.
constexpr int64_t kLargeImage = 512;
constexpr int64_t kAlignedPixels = 8;

// A row as `period * quotient + residue - shift`.
struct RowSplit {
  ir::Loop row;
  int64_t period = 0;
  int64_t shift = 0;  // With it, the quotients in the sums do not depend on the residue.
  bool has_quotient = false;
  bool has_remainder = false;
};

struct ProductForm {
  std::vector<ir::Loop> rows;
  std::map<int, Expr> positions;  // Of the rows that were split.
  std::vector<Expr> values;       // For each sum, a product with any guard around it.
  double narrowest = 0;           // Of the two sides.
  std::array<Expr, 2> operands;
  std::map<int, Expr> places;  // Of their quotients and residues, in terms of those rows.
};

RowSplit split_for(const ir::Loop& row, const std::vector<Expr>& sums) {
  RowSplit split{row};
  ir::for_each_node(sums, [&](const Expr& expr) {
    const int64_t divisor = divisor_of(expr);
    if (divisor == 0 || expr->free_indices != std::vector{row.index} || has_read(expr)) return;
    (expr->op == Op::Div ? split.has_quotient : split.has_remainder) = true;
    if (divisor <= split.period) return;
    split.period = divisor;
    const bool is_shifted = slope(expr->operands[0], row.index) == 1;
    split.shift = is_shifted ? (Linear(expr->operands[0]).constant % divisor + divisor) % divisor : 0;
  });
  return split;
}

ProductForm with_splits(Program& program, const std::vector<ir::Loop>& rows, const std::vector<RowSplit>& splits) {
  ProductForm form{rows};
  for (const RowSplit& split : splits) {
    const std::vector<ir::Loop> loops =
        program.loops_over({ceil_div(split.row.extent + split.shift, split.period), ir::integer(split.period)});
    form.positions[split.row.index] = flatten(indices_of(loops), extents_of(loops)) - split.shift;
    form.places[loops[0].index] = (ir::index(split.row.index) + split.shift) / split.period;
    form.places[loops[1].index] = (ir::index(split.row.index) + split.shift) % split.period;
    const auto place = form.rows.erase(std::ranges::find(form.rows, split.row.index, &ir::Loop::index));
    form.rows.insert(place, loops.begin(), loops.end());
  }
  return form;
}

// Whether a form could differ from `sum`, and be a product.
bool may_hide_product(const Program& program, const Expr& sum) {
  if (program.target.is_host() || !program.dense || sum->op != Op::Sum) return false;
  const GuardedSum parts = GuardedSum::of(sum);
  return !has_reduction(parts.term) && ir::any_node(parts.term, [](const Expr& expr) { return expr->op == Op::Mul; });
}

bool has_guards(const Expr& sum) {
  const GuardedSum parts = GuardedSum::of(sum);
  return !parts.guards.empty() || !std::ranges::all_of(extents_of(parts.loops), ir::is_size_expr);
}

class FormFinder {
 public:
  FormFinder(Program& program, const std::vector<ir::Loop>& rows, const std::vector<Expr>& sums)
      : program_(program), rows_(rows), sums_(sums) {}

  std::optional<ProductForm> best() {
    const auto written = matched({rows_, {}, sums_});
    auto whole = !written || std::ranges::any_of(sums_, has_guards) ? form({}) : std::nullopt;
    // Guards that are in the operands already stay as they were written, unless all can go.
    if (written && (!whole || std::ranges::any_of(whole->values, has_guards))) whole = written;
    if (auto split = with_rows_split(whole)) return split;
    return whole ? whole : with_window_held();
  }

 private:
  std::optional<ProductForm> with_rows_split(const std::optional<ProductForm>& whole) {
    std::vector<RowSplit> splits;
    for (const ir::Loop& row : rows_) {
      const RowSplit split = split_for(row, sums_);
      const auto uses_row = [&](const Expr& operand) { return ir::uses_index(operand, row.index); };
      // A product gains only from a batch of which one operand sees the quotient, and the other the remainder.
      const bool gains =
          !whole || (split.has_quotient && split.has_remainder && std::ranges::all_of(whole->operands, uses_row));
      if (split.period > 0 && gains) splits.push_back(split);
    }
    if (splits.empty()) return std::nullopt;
    // Without their shifts the residues are batches. With them they widen a side, but each quotient takes one more
    // turn.
    std::vector<RowSplit> unshifted = splits;
    for (RowSplit& split : unshifted) split.shift = 0;
    auto found = form(unshifted);
    if (!found || found->narrowest < kFullSide) {
      const auto shifted = form(splits);
      if (shifted && (!found || shifted->narrowest > found->narrowest)) found = shifted;
    }
    const double least = sums_[0]->reduction_depth > 1 ? kLeastWindowedGroupSide : kLeastGroupSide;
    return found && found->narrowest >= least ? found : std::nullopt;
  }

  // A window that moves with a row, as a band or a long filter does, stands still for a block of that row.
  std::optional<ProductForm> with_window_held() {
    const Expr& sum = sums_[0];
    const int64_t length = Bounds(program_).most(sum->extent());
    if (sums_.size() != 1 || sum->reduction_depth != 1 || length < kLongReduction) return std::nullopt;
    for (const ir::Loop& row : rows_) {
      const int64_t block = length > kShortBlock ? kShortBlock : kShortBlock / 2;
      const bool has_blocks = ir::is_size_expr(sum->extent()) && Bounds(program_).most(row.extent) > 2 * block;
      ProductForm found =
          with_splits(program_, rows_, has_blocks ? std::vector<RowSplit>{{row, block}} : std::vector<RowSplit>());
      const ir::Loop slides = has_blocks ? found.rows[&row - rows_.data() + 1] : row;
      if (auto held = finished(std::move(found), slides); held && held->narrowest >= kLeastGroupSide) return held;
    }
    return std::nullopt;
  }

  std::optional<ProductForm> form(const std::vector<RowSplit>& splits) {
    return finished(with_splits(program_, rows_, splits), std::nullopt);
  }

  std::optional<ProductForm> finished(ProductForm found, const std::optional<ir::Loop>& slides) {
    for (const Expr& sum : sums_) {
      const Expr value = with_guards_in_operands(program_, ir::substitute(sum, found.positions), found.rows, slides);
      if (!value) return std::nullopt;
      found.values.push_back(value);
    }
    return matched(std::move(found));
  }

  std::optional<ProductForm> matched(ProductForm found) const {
    for (const Expr& value : found.values) {
      const Expr& sum = value->op == Op::Where ? value->operands[1] : value;
      const auto single = match_contraction(program_, sum, found.rows);
      const auto nested = sum->reduction_depth > 1 ? match_nested_product(program_, sum, found.rows) : std::nullopt;
      if (!single && !nested) return std::nullopt;
      found.operands = single ? single->operands : nested->operands;
    }
    const auto own_length = [&](int side) {
      std::vector<ir::Loop> own = loops_used(found.operands[side], found.rows);
      std::erase_if(own, [&](const ir::Loop& row) { return ir::uses_index(found.operands[1 - side], row.index); });
      return Bounds(program_).most(extents_of(own));
    };
    found.narrowest = std::min(own_length(0), own_length(1));
    return found;
  }

  Program& program_;
  const std::vector<ir::Loop>& rows_;
  const std::vector<Expr>& sums_;
};

// Whether a write past either end of `row` is dropped without a guard.
bool spans_an_axis(const Program& program, const Store& store, const ir::Loop& row) {
  for (size_t axis = 0; axis < store.indices.size(); ++axis) {
    if (is_index(store.indices[axis], row.index) && same_value(program.tensor(store.tensor).shape[axis], row.extent))
      return true;
  }
  return false;
}

Nest in_form(const Program& program, const Nest& nest, const std::vector<Expr>& sums, const ProductForm& form) {
  Nest formed{form.rows, nest.phases};
  for (Store& store : formed.phases[0].stores) {
    for (const ir::Loop& row : nest.rows) {
      if (form.positions.contains(row.index) && !spans_an_axis(program, store, row))
        store.guard = both(store.guard, in_range({ir::index(row.index)}, {row.extent}));
    }
  }
  Bounds bounds(program);
  bounds.bind(formed.rows);
  transform(formed, [&](const Expr& root) {
    return replace_outermost(root, [&](const Expr& expr) -> Expr {
      if (!has_reduction(expr)) {
        const Expr moved = ir::substitute(expr, form.positions);
        return moved == expr ? expr : with_plain_indices(moved, bounds);
      }
      const auto sum = std::ranges::find_if(sums, [&](const Expr& own) { return ir::equal(own, expr); });
      return sum == sums.end() ? nullptr : form.values[sum - sums.begin()];
    });
  });
  return formed;
}

// Where the last row was split so that a tile would be stored in scraps, the order of the rows in which it is stored
// whole: batches, the side without that row's quotient, and the side with it.
std::optional<std::vector<ir::Loop>> order_of_whole_tiles(const Program& program, const Nest& nest,
                                                          const ProductForm& form) {
  if (!form.positions.contains(nest.rows.back().index)) return std::nullopt;
  const auto side_of = [&](const ir::Loop& row) {
    const bool is_in_second = ir::uses_index(form.operands[1], row.index);
    return ir::uses_index(form.operands[0], row.index) == is_in_second ? -1 : is_in_second ? 1 : 0;
  };
  const ir::Loop& residue = form.rows.back();
  const int pixel_side = side_of(form.rows.end()[-2]);
  Bounds bounds(program);
  if (pixel_side < 0 || side_of(residue) == pixel_side ||
      (side_of(residue) >= 0 && bounds.most(residue.extent) >= kShortestStoredRun)) {
    return std::nullopt;
  }
  std::vector<ir::Loop> rows;
  for (const int side : {-1, 1 - pixel_side, pixel_side})
    std::ranges::copy_if(form.rows, std::back_inserter(rows),
                         [&](const ir::Loop& row) { return side_of(row) == side; });
  // Large images stay apart, as in any convolution, so that a tile of pixels can be a box of one.
  const auto first = std::ranges::find(rows, pixel_side, side_of);
  const Expr pixels = product(ir::extents_of({first + 1, rows.end()}));
  const int64_t count = constant_of(pixels).value_or(0);
  if (first->index == form.rows[0].index && count >= kLargeImage && count % kAlignedPixels == 0)
    std::rotate(rows.begin(), first, first + 1);
  return rows;
}

// Cuts each side that guards compare with k, or with the other side, into blocks. Those are batches, and so have ranges
// of live terms.
Nest in_live_blocks(Program& program, const Nest& nest) {
  const std::vector<Expr> sums = row_reductions(program, nest);
  const auto product = sums.size() == 1 ? match_contraction(program, sums[0], nest.rows) : std::nullopt;
  if (!product) return nest;
  const Masks guards = linear_guards(nest, sums[0]);
  std::vector<RowSplit> splits;
  for (const ir::Loop& axis : product->axes) {
    const auto slants = [&](const Expr& guard) {
      const Expr slack = slack_of(guard);
      return uses_index(slack, axis.index) &&
             loops_used(slack, {product->axes[0], product->axes[1], product->depth}).size() > 1;
    };
    const int64_t length = Bounds(program).most(axis.extent);
    if (length >= 4 * kShortBlock && std::ranges::any_of(guards, slants))
      splits.push_back({axis, length >= 8 * kLongBlock ? kLongBlock : kShortBlock});
  }
  if (splits.empty()) return nest;
  ProductForm form = with_splits(program, nest.rows, splits);
  // The blocks go before both sides, which `match_contraction` looks for among the last rows.
  const auto is_side = [&](const ir::Loop& row) {
    return std::ranges::any_of(product->axes, [&](const ir::Loop& axis) {
      const auto position = form.positions.find(axis.index);
      return position == form.positions.end() ? row.index == axis.index : slope(position->second, row.index) == 1;
    });
  };
  std::vector<ir::Loop> sides;
  std::ranges::copy_if(form.rows, std::back_inserter(sides), is_side);
  std::erase_if(form.rows, is_side);
  form.rows = joined(form.rows, sides);
  form.values = {ir::substitute(sums[0], form.positions)};
  return in_form(program, nest, sums, form);
}

}  // namespace

FormedProduct in_product_form(Program& program, const Nest& nest) {
  const std::vector<Expr> sums = row_reductions(program, nest);
  if (nest.phases.size() != 1 || !nest.phases[0].spread.empty() || sums.empty() ||
      !std::ranges::all_of(sums, [&](const Expr& sum) { return may_hide_product(program, sum); })) {
    return {nest};
  }
  auto form = FormFinder(program, nest.rows, sums).best();
  if (!form) return {nest};
  if (auto rows = can_interleave(program, nest) ? order_of_whole_tiles(program, nest, *form) : std::nullopt) {
    form->rows = std::move(*rows);
    return {in_form(program, nest, sums, *form), Interleaving{nest, form->places}};
  }
  return {in_live_blocks(program, form->values == sums ? nest : in_form(program, nest, sums, *form))};
}

bool is_product(const Program& program, const Expr& sum, const std::vector<ir::Loop>& rows) {
  if (match_contraction(program, sum, rows)) return true;
  if (!may_hide_product(program, sum)) return false;
  if (sum->term()->op == Op::Sum && match_nested_product(program, sum, rows)) return true;
  const bool is_long = Bounds(program).most(sum->extent()) >= kLongReduction;
  const auto divides_or_slides = [&](const Expr& expr) {
    const bool slides = expr->type == ElementType::I64 && uses_index(expr, sum->id) && expr->free_indices.size() > 1;
    return divisor_of(expr) > 0 || (is_long && slides && !has_read(expr));
  };
  if (!has_guards(sum) && !ir::any_node(sum, divides_or_slides)) return false;
  Program scratch = program;
  return FormFinder(scratch, rows, {sum}).best().has_value();
}

}  // namespace tilewright::planning
