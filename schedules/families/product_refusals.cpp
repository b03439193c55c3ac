// Why a sum that has the form of a matrix product does not run on tensor cores.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/signature.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/contraction.h"
#include "compiler/planning/fp8_products.h"
#include "compiler/planning/product_forms.h"
#include "schedules/families/families.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// Below this length, tensor cores would gain nothing.
constexpr int64_t kLeastDepth = 8;

// A sum in which each of two reads is used for many results.
struct Product {
  std::vector<ir::Loop> depth;  // The sums, outermost first.
  Expr term;
  std::array<Expr, 2> reads;
  std::array<ir::Loop, 2> axes;  // Each runs along its own read and not along the other.
};

// An index that only picks a table's entry or a group, as in `w[expert[i]]` or `k[h / 4]`, shares what it reaches.
bool runs_along(const Expr& expr, int index) {
  if (expr->op == Op::Index) return expr->id == index;
  if (expr->op == Op::Read || expr->op == Op::Div) return false;
  return std::ranges::any_of(expr->operands, [&](const Expr& operand) { return runs_along(operand, index); });
}

bool has_axis(const Expr& read, int index) {
  return std::ranges::any_of(read->operands, [&](const Expr& position) { return runs_along(position, index); });
}

// In `table[ids[i, r], j]`, summed over `r`, each result adds up rows of its own, and shares them with no other.
bool gathers_terms(const Expr& read, const ir::Loop& axis, const std::vector<ir::Loop>& depth) {
  return ir::any_node(read->operands, [&](const Expr& expr) {
    return expr->op == Op::Read && ir::uses_index(expr, axis.index) && ir::uses_index(expr, depth.back().index);
  });
}

std::optional<Product> as_product(const Program& program, const Expr& sum, const std::vector<ir::Loop>& loops) {
  Product product{.term = sum};
  for (; product.term->op == Op::Sum; product.term = Expr(product.term->term())) {
    product.depth.push_back({product.term->id, product.term->extent()});
  }
  Bounds bounds(program);
  if (product.depth.empty() || bounds.most(extents_of(product.depth)) < kLeastDepth) return std::nullopt;
  const auto is_whole = [](const Expr& expr) { return expr->op == Op::Read || ir::is_reduction(expr->op); };
  std::vector<Expr> reads = outermost(product.term, is_whole);
  std::erase_if(reads,
                [&](const Expr& read) { return read->op != Op::Read || loops_used(read, product.depth).empty(); });
  const auto own_axis = [&](const Expr& read, const Expr& other) {
    return std::find_if(loops.rbegin(), loops.rend(), [&](const ir::Loop& loop) {
      return has_axis(read, loop.index) && !has_axis(other, loop.index) && bounds.most(loop.extent) > 1;
    });
  };
  for (size_t a = 0; a < reads.size(); ++a) {
    for (size_t b = a + 1; b < reads.size(); ++b) {
      const auto m = own_axis(reads[a], reads[b]);
      const auto n = own_axis(reads[b], reads[a]);
      if (m == loops.rend() || n == loops.rend()) continue;
      if (gathers_terms(reads[a], *n, product.depth) || gathers_terms(reads[b], *m, product.depth)) continue;
      product.reads = {reads[a], reads[b]};
      product.axes = {*m, *n};
      return product;
    }
  }
  return std::nullopt;
}

std::vector<Expr> factors_of(const Expr& term) {
  return outermost(term, [](const Expr& expr) { return expr->op != Op::Mul; });
}

class Diagnosis {
 public:
  Diagnosis(const Program& program, Product product) : program_(program), product_(std::move(product)) {}

  // Each is a cause and its cure.
  std::vector<std::string> faults(bool has_sound_form) const {
    // In such a form, only f32 keeps a product off the tensor cores.
    const auto is_f32 = [&](const Expr& read) { return program_.tensor(read->id).type == ElementType::F32; };
    if (has_sound_form && !std::ranges::all_of(product_.reads, is_f32)) return {};
    std::vector<std::string> found = {of_types()};
    if (!has_sound_form) found.insert(found.begin(), {of_bounds(), of_form()});
    std::erase(found, "");
    return found;
  }

 private:
  std::string say(const Expr& expr) const { return quote(program_, expr); }
  std::string axis(int side) const { return say(ir::index(product_.axes[side].index)); }

  std::string of_bounds() const {
    for (const ir::Loop& loop : product_.depth) {
      if (ir::is_size_expr(loop.extent)) continue;
      return fmt::format(
          "the sum's bound {} varies in a way that no one operand can mask; sum over the whole axis, and mask one "
          "operand with `where(..., x, 0)`",
          say(loop.extent));
    }
    return "";
  }

  std::string of_form() const {
    for (const Expr& factor : factors_of(product_.term)) {
      if (loops_used(factor, product_.depth).empty()) continue;
      if (has_reduction(factor)) {
        return fmt::format("the factor {} holds a reduction; name that with a `let`", say(factor));
      }
      if (loops_used(factor, {product_.axes[0], product_.axes[1]}).size() == 2) return of_mixed(factor);
    }
    return "";
  }

  std::string of_mixed(const Expr& factor) const {
    const std::string cause = fmt::format("{} depends on both {} and {}", say(factor), axis(0), axis(1));
    for (int side = 0; side < 2; ++side) {
      for (const Expr& position : product_.reads[side]->operands) {
        if (!ir::uses_index(position, product_.axes[1 - side].index)) continue;
        if (ir::any_node(position, [](const Expr& expr) { return expr->op == Op::Read; })) {
          return fmt::format(
              "{}, since {} picks a matrix for each row; layout=grouped sorts up to {} rows among up to {} matrices, "
              "so compare with --config layout=grouped, or bound those sizes",
              cause, say(position), kMostRoutedRows, kMostGroups);
        }
        return fmt::format(
            "{}, through {}; make the groups a fixed size of 8 or more, or give both operands the group as a plain "
            "index",
            cause, say(position));
      }
    }
    if (factor->op == Op::Where) {
      return cause +
             "; put the `where` around one operand, or around the whole sum, with a condition that lacks the other's "
             "axis";
    }
    return cause +
           ", so the term is no product of two matrices; expand it into such products, as (a - b)^2 into a^2 - 2ab + "
           "b^2";
  }

  std::string of_scales(const std::vector<Expr>& factors) const {
    const int depth = product_.depth.back().index;
    for (const Expr& factor : factors) {
      if (is_same_within_blocks(factor, depth) || as_scaled_fp8(program_, factor, depth)) continue;
      return fmt::format(
          "{} changes within a block of the sum; scale 8-bit floats by blocks of a multiple of {}, or round one "
          "operand with its scale to `bf16(...)`",
          say(factor), kShortestScaledBlock);
    }
    return "";
  }

  std::string of_types() const {
    const auto& [first, second] = product_.reads;
    if (product_.term->type == ElementType::F64) return "";
    if (!is_float(product_.term->type)) {
      const auto is_byte = [&](const Expr& read) { return byte_type_of(program_, read).has_value(); };
      if (!std::ranges::all_of(product_.reads, is_byte)) {
        return "the integers are wider than 8 bits; declare them `i8` or `u8`, or cast them to it";
      }
      const Expr sum = ir::reduce(Op::Sum, product_.depth[0].index, product_.depth[0].extent, product_.term);
      return Bounds(program_).of(sum).within({-INT32_MAX, INT32_MAX})
                 ? ""
                 : "the sum could overflow 32 bits; split k into parts of at most 32,768, and add their sums";
    }
    if (const auto factors = fp8_factors(program_, product_.term)) return of_scales(*factors);
    std::array<std::optional<ElementType>, 2> halves;
    std::array<bool, 2> is_tf32{};
    std::array<bool, 2> is_given{};
    for (int side = 0; side < 2; ++side) {
      std::vector<Expr> factors = factors_of(product_.term);
      std::erase_if(factors, [&](const Expr& factor) {
        return loops_used(factor, product_.depth).empty() || !ir::uses_index(factor, product_.axes[side].index);
      });
      // The form is at fault there, and the types of its reads will do.
      const bool is_mixed = factors.size() == 1 && ir::reads_tensor(factors[0], product_.reads[1 - side]->id);
      if (factors.size() == 1) halves[side] = half_type_of(program_, is_mixed ? product_.reads[side] : factors[0]);
      is_tf32[side] = factors.size() == 1 && is_rounded_to_tf32(factors[0]);
      is_given[side] =
          factors_of(product_.term).size() == 2 && factors.size() == 1 && is_given_f32(program_, factors[0]);
    }
    for (int side = 0; side < 2; ++side) {
      if (!is_given[side] || !halves[1 - side]) continue;
      return fmt::format("{} is f32, and only a computed operand is rounded unasked; round it with `{}(...)`",
                         say(product_.reads[side]), name_of(*halves[1 - side]));
    }
    if (halves[0] && halves[1] && halves[0] != halves[1]) {
      return fmt::format("{} is {} and {} is {}; cast one to the other's type", say(first), name_of(*halves[0]),
                         say(second), name_of(*halves[1]));
    }
    if (halves[0] || halves[1] || (is_tf32[0] && is_tf32[1])) return "";
    if (ir::any_node(product_.term, [](const Expr& expr) { return expr->op == Op::Tf32; })) {
      return fmt::format("the operand with {} is not rounded as a whole; put `tf32(...)` around all of its factors",
                         say(is_tf32[0] ? second : first));
    }
    const auto type_of = [&](const Expr& read) { return program_.tensor(read->id).type; };
    if (is_half(type_of(first)) || is_half(type_of(second))) {
      return fmt::format("both operands are computed in f32; cast one to 16 bits as a whole, as in `{}(a * b)`",
                         name_of(type_of(is_half(type_of(first)) ? first : second)));
    }
    return fmt::format(
        "{} is {} and {} is {}, and neither is f16 or bf16; declare them so, round them in the sum with "
        "`bf16(...)` or `f16(...)`, or round both with `tf32(...)`",
        say(first), name_of(type_of(first)), say(second), name_of(type_of(second)));
  }

  const Program& program_;
  Product product_;
};

// Where the product itself is sound.
std::string fault_of_place(const Program& program, const Step& step, const Expr& sum) {
  const auto* nest = std::get_if<Nest>(&step);
  if (!nest) return "the sum is part of a `for`; compute it beforehand, as `let t[...] = sum[...](...)`";
  if (has_shared_tensors(program, *nest))
    return "layout=block runs the whole operator in one block; tune for larger sizes";
  if (!is_row_reduction(program, *nest, sum)) return "the sum lies within another reduction; name it with a `let`";
  Families serving;
  add_contraction(program, *nest, serving);
  if (!serving.empty()) {
    return fmt::format("they can take it, but another family is chosen here; compare with --config family={}",
                       serving[0]->name());
  }
  if (!is_product(program, sum, nest->rows)) return "a side is too short for a tile; a reduction serves it as well";
  if (nest->phases.size() > 1 || row_reductions(program, *nest).size() > 1) {
    return "other reductions share its launch; compute those in an operator of their own";
  }
  return "an operand must be copied, and has over 2^31 elements or overlapping windows; split the call, or store it";
}

std::vector<std::string> faults_of(const Program& program, const Step& step, const Expr& sum, const Product& product) {
  if (program.target.is_host()) return {"the target host has none; ask with --target sm_90a"};
  if (!program.dense) return {"layout=any takes any strides; pass aligned tensors whose last axis is contiguous"};
  const auto* nest = std::get_if<Nest>(&step);
  const bool has_sound_form =
      nest && is_product(program, sum, nest->rows) && !match_contraction(program, sum, nest->rows);
  const std::vector<std::string> faults = Diagnosis(program, product).faults(has_sound_form);
  return faults.empty() ? std::vector{fault_of_place(program, step, sum)} : faults;
}

}  // namespace

void add_product_refusals(const Program& program, const Step& step, Refusals& refusals) {
  Nest nest = as_nest(step);
  if (const auto* loop = std::get_if<LoopStep>(&step);
      loop && loop->statement.kind == ir::Statement::Kind::Accumulate) {
    // The loops that do not choose the element are sums in all but name.
    Expr& value = nest.phases[0].stores[0].value;
    for (const ir::Loop& inner : loop->statement.loops) {
      const auto uses_it = [&](const Expr& index) { return ir::uses_index(index, inner.index); };
      if (std::ranges::none_of(loop->statement.indices, uses_it))
        value = ir::reduce(Op::Sum, inner.index, inner.extent, value);
    }
  }
  std::vector<ir::Loop> loops = nest.rows;
  for (const Phase& phase : nest.phases) loops = joined(std::move(loops), phase.spread);
  std::vector<Expr> reductions = nodes_of(nest, [](const Expr& expr) { return ir::is_reduction(expr->op); });
  for (const Expr& reduction : reductions) loops.push_back({reduction->id, reduction->extent()});

  ir::ExprSet covered;
  std::ranges::reverse(reductions);
  for (const Expr& sum : reductions) {
    const auto product = covered.contains(sum) ? std::nullopt : as_product(program, sum, loops_used(sum, loops));
    if (!product) continue;
    for (Expr inner = sum; inner->op == Op::Sum; inner = Expr(inner->term())) covered.insert(inner);
    for (const std::string& fault : faults_of(program, step, sum, *product)) {
      refusals.push_back(fmt::format("{}no tensor cores: {}", at_line(sum), fault));
    }
  }
}

}  // namespace tilewright::schedules
