#include "schedules/product/flat_product.h"

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/layout.h"
#include "compiler/planning/nested_products.h"
#include "compiler/tensorize/limits.h"
#include "schedules/product/filter_copy.h"
#include "schedules/product/operand_sources.h"
#include "schedules/product/window_copy.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;

constexpr double kLargestFlatCopy = 0x1p31;
// Threads load a patch's other operand where it lies, if it has more elements.
constexpr double kLargestCopyForPatches = 0x1p20;
constexpr int kShortestRunBits = 64;
// A side ends with a run of results this long, which wastes little of its last tile and is stored in whole vectors.
// Half a thousand will do where that lets TMA store them.
constexpr int64_t kLongResultRun = 2048;
constexpr int64_t kLongAlignedResultRun = 512;
// Of a line of the copy engine, the least that channels must fill.
constexpr double kLeastFilledShare = 0.375;

// Loops of one turn would hide which axes lie together, and so would a tensor's last axes of one element.
Nest without_single_turns(Program& program, Nest nest) {
  std::map<int, Expr> zeros;
  for (const ir::Loop& row : nest.rows) {
    if (is_number(row.extent, 1)) zeros[row.index] = ir::integer(0);
  }
  std::erase_if(nest.rows, [&](const ir::Loop& row) { return zeros.contains(row.index); });
  const ir::Rewriter simplified = [&](const Expr& node) {
    const Expr expr = folded(node);
    if (expr->op == ir::Op::Sum && is_number(expr->extent(), 1))
      return ir::rewrite(ir::substitute(expr->term(), {{expr->id, ir::integer(0)}}), folded);
    return expr;
  };
  const ir::Rewriter squeezed = [&](const Expr& expr) {
    if (!is_read(expr) || !may_reshape(program, expr->id)) return expr;
    ir::Tensor tensor = program.tensor(expr->id);
    std::vector<Expr> at = expr->operands;
    for (; at.size() > 1 && is_number(at.back(), 0) && is_number(tensor.shape.back(), 1); at.pop_back())
      tensor.shape.pop_back();
    return program.read(program.view(expr->id, tensor.type, tensor.shape), at);
  };
  transform(nest, [&](const Expr& root) {
    return ir::rewrite(ir::rewrite(ir::substitute(root, zeros), simplified), squeezed);
  });
  return nest;
}

class ProductFlattener {
 public:
  ProductFlattener(Program& program, Nest nest, Expr sum, NestedProduct product, const FlatProduct& flat)
      : program_(program),
        nest_(std::move(nest)),
        sum_(std::move(sum)),
        product_(std::move(product)),
        route_(flat.route),
        has_patches_(flat.patch.places() > 1),
        is_tf32_(product_.type == ElementType::F32 && std::ranges::all_of(product_.operands, is_rounded_to_tf32)),
        multiples_(program.sizes.size(), 1) {
    // The side that the results run along is n.
    const auto place = [&](int side) {
      return std::ranges::find(nest_.rows, product_.sides[side].back().index, &ir::Loop::index);
    };
    if (place(0) > place(1)) {
      std::swap(product_.sides[0], product_.sides[1]);
      std::swap(product_.operands[0], product_.operands[1]);
    }
    for (int side = 0; side < 2; ++side) has_windows_[side] = has_windows(program_, looped(side));
    const auto rank = [&](int side) {
      const Expr& value = product_.operands[side];
      const auto is_simple = [](const Expr& position) { return position->operands.empty(); };
      const bool is_plain = is_read(value) && std::ranges::all_of(value->operands, is_simple);
      return std::tuple(has_windows_[side], product_.depth.size() == 1 && !is_plain, elements_of(side));
    };
    lead_ = rank(1) > rank(0) ? 1 : 0;
    // The weights of a patch repeat, but are few.
    if (has_patches_) has_windows_[1 - lead_] = false;
  }

  std::optional<PreparedProduct> prepare(bool copies_lead) {
    order_depth();
    if (!(copies_lead ? copy_lead() : lead_in_place())) return std::nullopt;
    if (Bounds(program_).most(extents_of(product_.depth)) * padding_factor() > plan::kMaxExtent) return std::nullopt;
    const FlatAxis depth(program_, product_.depth, 0, padding_of(product_.depth));
    const std::array sides = {side_axis(0), side_axis(1)};
    std::vector<ir::Loop> batches = nest_.rows;
    std::erase_if(batches, [&](const ir::Loop& row) {
      return is_loop_of(sides[0].merged(), row.index) || is_loop_of(sides[1].merged(), row.index);
    });
    std::array<Expr, 2> operands;
    for (const int side : {lead_, 1 - lead_}) {
      const bool is_padded = side == lead_ && !before_.empty();
      operands[side] = loaded({product_.operands[side], type_of(side), sides[side], depth, batches, is_padded}, side);
      if (!operands[side]) return std::nullopt;
      if (is_tf32_ && !is_rounded_to_tf32(operands[side])) operands[side] = ir::unary(ir::Op::Tf32, operands[side]);
    }
    const Expr flat = ir::reduce(ir::Op::Sum, depth.flat().index, depth.flat().extent, operands[0] * operands[1]);
    return finished(flat_nest(ir::cast(sum_->type, flat) * product_.factor, batches, sides));
  }

 private:
  LoopedOperand looped(int side) const { return {product_.operands[side], product_.sides[side], product_.depth}; }

  double elements_of(int side) const {
    return Bounds(program_).most(extents_of(loops_used(product_.operands[side], joined(nest_.rows, product_.depth))));
  }

  ElementType type_of(int side) const {
    const Expr& value = product_.operands[side];
    if (is_integer(product_.type)) return *byte_type_of(program_, value);
    if (!is_narrow_float(product_.type)) return product_.type;
    const Expr narrow = ir::outermost(value, [](const Expr& e) { return is_read(e) || e->op == ir::Op::Cast; }).back();
    return is_read(narrow) ? program_.tensor(narrow->id).type : narrow->cast_type;
  }

  // The sums follow the axes of the leading operand's tensor.
  void order_depth() {
    const std::vector<Expr> reads = ir::outermost(product_.operands[lead_], is_read);
    const auto rank = [](const Expr& read) { return read->free_indices.size(); };
    if (reads.empty()) return;
    const std::vector<Expr> at = std::ranges::max(reads, {}, rank)->operands;
    std::ranges::sort(product_.depth, {}, [&](const ir::Loop& loop) {
      const auto has_it = [&](const Expr& position) { return ir::uses_index(position, loop.index); };
      return std::pair(std::ranges::find_if(at, has_it) - at.begin(), loop.index);
    });
  }

  // Makes `loop` the last of its axis. Unless that spares a copy of windows, a long side keeps its results' order.
  bool run_along(const ir::Loop& loop, int padding) {
    std::vector<ir::Loop>& loops = is_loop_of(product_.depth, loop.index) ? product_.depth : product_.sides[lead_];
    Bounds bounds(program_);
    const bool is_long = bounds.most(extents_of(loops)) > bounds.most(extents_of(product_.depth));
    if (is_long && !has_windows_[lead_] && loops.back().index != loop.index) return false;
    const auto place = std::ranges::find(loops, loop.index, &ir::Loop::index);
    std::rotate(place, place + 1, loops.end());
    run_ = loop;
    padding_ = route_ == kByTmaBoxes ? widest_line(type_of(lead_)) : padding;
    return route_ != kByTmaBoxes || loops.size() == 1 || padding_factor() * kLeastFilledShare <= 1;
  }

  double padding_factor() const {
    const int64_t length = run_ ? std::max<int64_t>(Bounds(program_).most(run_->extent), 1) : padding_;
    return static_cast<double>(ceil_div(length, padding_) * padding_) / static_cast<double>(length);
  }

  int padding_of(const std::vector<ir::Loop>& loops) const {
    return run_ && run_->index == loops.back().index ? padding_ : 1;
  }

  bool is_overwritten(int side) const {
    return ir::any_node(product_.operands[side],
                        [&](const Expr& expr) { return is_read(expr) && writes(program_, nest_, expr->id); });
  }

  bool lead_in_place() {
    if (is_overwritten(lead_)) return false;
    const auto runs =
        aligned_runs(program_, product_.operands[lead_], joined(product_.depth, product_.sides[lead_]), multiples_);
    // A copy to channels last soon pays for itself against many short runs.
    const bool is_short = runs && has_windows_[lead_] && runs->second * bits_of(type_of(lead_)) < kShortestRunBits;
    return (runs && !is_short && run_along(runs->first, 1)) || route_ == kByElements;
  }

  // Without windows, the plain product copies a matrix of the operand.
  bool copy_lead() {
    is_lead_copied_ = true;
    if (!has_windows_[lead_]) return route_ == kByTmaBoxes;
    if (route_ == kByElements) return false;
    const ElementType type = type_of(lead_);
    auto copy = copy_windows(program_, looped(lead_), nest_.rows, type, route_ == kByTmaBoxes ? widest_line(type) : 1);
    if (!copy) return false;
    before_.push_back(std::move(copy->launch));
    advise(lead_,
           "is copied first, each element once: windows load in place from a plain tensor whose last axis is its "
           "channels, in a multiple of 16 bytes; store it that way to spare this");
    product_.operands[lead_] = copy->read;
    return run_along(copy->channel, copy->padding);
  }

  void advise(int side, const char* text) {
    const Expr& operand = product_.operands[side];
    advice_.push_back(at_line(operand) + "the operand " + quote(program_, operand) + " " + text);
  }

  FlatAxis side_axis(int side) {
    const std::vector<ir::Loop>& loops = product_.sides[side];
    const int padding = padding_of(loops);
    const auto most_from = [&](size_t first) {
      return Bounds(program_).most(ir::extents_of({loops.begin() + static_cast<ptrdiff_t>(first), loops.end()}));
    };
    size_t kept = 0;
    while (kept + 1 < loops.size() && most_from(kept) * (padding > 1 ? padding_factor() : 1) > plan::kMaxExtent) ++kept;
    const auto outer = std::mismatch(loops.rbegin(), loops.rend(), nest_.rows.rbegin(),
                                     [](const ir::Loop& a, const ir::Loop& b) { return a.index == b.index; });
    const Expr together = product(ir::extents_of({outer.first.base(), loops.end()}));
    const bool is_aligned = known_multiple(together, multiples_) % (tensorize::kTmaAlignmentBits / 16) == 0;
    if (padding == 1 && Bounds(program_).of(together).min >= (is_aligned ? kLongAlignedResultRun : kLongResultRun))
      kept = std::max<size_t>(kept, loops.rend() - outer.first);
    return {program_, loops, kept, padding};
  }

  // What stands for the operand in the flat sum.
  Expr loaded(const FlatOperand& operand, int side) {
    // The copy engine rounds to TF32 by itself.
    FlatOperand mapped = operand;
    if (is_tf32_ && mapped.value->op == ir::Op::Tf32) mapped.value = operand.value->operands[0];
    std::optional<OperandSource> source;
    if (side == lead_ && (has_windows_[side] || !is_lead_copied_)) {
      source = route_ == kByElements  ? as_elements(program_, operand, multiples_)
               : route_ == kByVectors ? as_vectors(program_, operand, multiples_)
                                      : as_boxes(program_, mapped, multiples_);
      if (!source && route_ == kByTmaBoxes) source = as_windows(program_, mapped, multiples_);
      if (!source) return nullptr;
    } else {
      const Expr value = flat_value(program_, operand, multiples_);
      const auto is_stepped = [&](const Expr& position) {
        return slope(position, operand.depth.flat().index).has_value();
      };
      const bool is_matrix = is_read(value) && std::ranges::all_of(value->operands, is_stepped);
      if (!is_matrix && !is_overwritten(side)) source = as_boxes(program_, mapped, multiples_);
      if (!source && has_patches_ && elements_of(side) > kLargestCopyForPatches && !is_overwritten(side))
        source = as_vectors(program_, operand, multiples_);
      const bool is_stored = is_matrix && program_.tensor(value->id).type == operand.type;
      const bool may_copy = !has_windows_[side] && (is_stored || elements_of(side) <= kLargestFlatCopy);
      if (auto filters = !source && may_copy && !has_patches_ ? copy_filters(program_, operand) : std::nullopt) {
        before_.push_back(std::move(filters->launch));
        return filters->read;
      }
      if (!source && may_copy) return is_narrow_float(operand.type) ? ir::cast(operand.type, value) : value;
      if (side == lead_ ? !source : is_overwritten(side)) return nullptr;
      if (!source) source = as_vectors(program_, operand, multiples_);
      if (!source) source = as_elements(program_, operand, multiples_);
    }
    if (source->load.route == TileLoad::Elements) {
      advise(side,
             "is evaluated by the loading threads, again for each tile across it; aligned runs of a stored tensor load "
             "faster");
    }
    source->load.type = operand.type;
    source->load.overlaps = has_windows_[side];
    return stand_in(operand, *source);
  }

  // A read of a matrix that is never stored. The plain product finds a tile in it, which then gets its true source.
  Expr stand_in(const FlatOperand& operand, const OperandSource& source) {
    std::vector<ir::Loop> axes = {operand.side.flat(), operand.depth.flat()};
    if (!source.is_depth_major) std::swap(axes[0], axes[1]);
    const int tensor = program_.add_temporary("matrix", operand.type, extents_of(axes), Place::Workspace,
                                              tensorize::kTmaAlignmentBits / bits_of(operand.type));
    sources_.emplace(tensor, source);
    return program_.read(tensor, indices_of(axes));
  }

  Nest flat_nest(const Expr& total, const std::vector<ir::Loop>& batches, const std::array<FlatAxis, 2>& sides) {
    Nest nest{joined(batches, {sides[0].flat(), sides[1].flat()}), nest_.phases};
    const auto flattened = [&](const Expr& root) {
      const Expr whole = replace_outermost(root, [&](const Expr& e) { return ir::equal(e, sum_) ? total : nullptr; });
      return sides[1].flattened(program_, sides[0].flattened(program_, whole, multiples_), multiples_);
    };
    for (Store& store : nest.phases[0].stores) {
      const Expr place = flattened(program_.read(store.tensor, store.indices));
      const Expr guard = both(store.guard, both(sides[0].is_inside(), sides[1].is_inside()));
      store = {place->id, place->operands, flattened(store.value), flattened(guard), store.mode};
    }
    return nest;
  }

  std::optional<PreparedProduct> finished(const Nest& nest) {
    std::optional<PreparedProduct> prepared = prepare_product(program_, nest);
    if (!prepared) return std::nullopt;
    TiledProduct& work = prepared->work;
    for (const auto& [tensor, source] : sources_) {
      const auto tile = std::ranges::find(work.tiles, tensor, [](const TileRead& own) { return own.read->id; });
      if (tile == work.tiles.end()) return std::nullopt;
      tile->source = source;
    }
    for (size_t size = 0; size < multiples_.size(); ++size)
      work.size_multiples[size] = std::max(work.size_multiples[size], multiples_[size]);
    work.advice = joined(work.advice, advice_);
    prepared->before = joined(before_, prepared->before);
    return prepared;
  }

  Program& program_;
  Nest nest_;
  Expr sum_;
  NestedProduct product_;
  LoadRoute route_;
  bool has_patches_;
  bool is_tf32_;
  std::vector<int64_t> multiples_;
  std::array<bool, 2> has_windows_{};
  int lead_ = 0;
  bool is_lead_copied_ = false;
  std::optional<ir::Loop> run_;  // Along which the leading operand's tensor runs,
  int padding_ = 1;              // and what it is padded to.
  std::vector<TiledNest> before_;
  Refusals advice_;
  std::map<int, OperandSource> sources_;  // By the tensor that stands in.
};

}  // namespace

std::optional<PreparedProduct> prepare_product(Program& program, const FlatProduct& flat) {
  const Nest& nest = flat.nest;
  if (nest.phases.size() != 1 || !nest.phases[0].spread.empty() || row_reductions(program, nest).size() != 1)
    return std::nullopt;
  Program simplified = program;
  const auto patched = in_patches(simplified, nest, flat.patch);
  if (!patched) return std::nullopt;
  const Nest plain = without_single_turns(simplified, patched->product);
  const std::vector<Expr> sums = row_reductions(simplified, plain);
  const auto product = sums.size() == 1 ? match_nested_product(simplified, sums[0], plain.rows) : std::nullopt;
  if (!product) return std::nullopt;
  for (const bool copies_lead : {false, true}) {
    Program extended = simplified;
    auto prepared = ProductFlattener(extended, plain, sums[0], *product, flat).prepare(copies_lead);
    if (!prepared) continue;
    prepared->work.advice = joined(prepared->work.advice, flat.advice);
    if (patched->after) prepared->after.push_back(launch_of(extended, *patched->after));
    program = std::move(extended);
    return prepared;
  }
  return std::nullopt;
}

bool expands_windows(const Program& program, const Nest& nest) {
  return std::ranges::any_of(row_reductions(program, nest), [&](const Expr& sum) {
    const auto product = match_nested_product(program, sum, nest.rows);
    return product && (has_windows(program, {product->operands[0], product->sides[0], product->depth}) ||
                       has_windows(program, {product->operands[1], product->sides[1], product->depth}));
  });
}

}  // namespace tilewright::schedules
