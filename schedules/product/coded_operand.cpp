#include "schedules/product/coded_operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bit_fields.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/groups.h"
#include "compiler/planning/numbers.h"
#include "compiler/tensorize/limits.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using ir::Expr;
using ir::Op;

// Of the operand as it is written, and of the arithmetic that is left for each element.
constexpr size_t kMaxWrittenNodes = 400;
constexpr size_t kMaxConversionNodes = 60;
// A box has 256 lines at most, and the last gives the zeros of a stray index.
constexpr int64_t kMostChosenGroups = 240;
constexpr int kBytesInVector = tensorize::kTmaAlignmentBits / 8;
constexpr size_t kMostFactors = 16;

constexpr const char* kMisplaced =
    "its tensor is not read in order along its last axis, or its rows are no multiple of 16 bytes; pad them";
constexpr const char* kTooIntricate =
    "it is no sum or product of one tensor's codes and of values that change every 16 or more terms; write it as "
    "`(code - zero) * scale`";

Expr real(double value) { return ir::real(value, ElementType::F32); }

class Rewriter {
 public:
  Rewriter(Program& program, const Contraction& product, int side, TileSource& source, Refusals& advice)
      : program_(program), product_(product), side_(side), source_(source), advice_(advice), bounds_(program) {}

  Expr rewrite(const Expr& operand) {
    // Nothing wider than a code is packed, nor is the index of a gathered row. No advice is due for those.
    const auto is_code = [&](const Expr& word) {
      const ElementType type = program_.tensor(word->id).type;
      return (is_integer(type) || is_narrow_float(type)) && ir::uses_index(word, depth());
    };
    if (node_count(operand) > kMaxWrittenNodes || std::ranges::none_of(words_in(operand), is_code)) return nullptr;
    const bool is_rounded = operand->op == Op::Cast && operand->cast_type == product_.type;
    const Expr value = element(is_rounded ? operand->operands[0] : operand);
    if (value && codes_ && node_count(value) <= kMaxConversionNodes) return value;
    if (!value || codes_) advice_ = {remark(operand, "is unpacked in every call", fault_ ? fault_ : kTooIntricate)};
    return nullptr;
  }

 private:
  int axis() const { return product_.axes[side_].index; }
  int depth() const { return product_.depth.index; }

  std::string remark(const Expr& value, const char* what, const char* why) const {
    return fmt::format("{}{} {}: {}", at_line(value), quote(program_, value), what, why);
  }

  // The reads along the operand's axis, but for those of tables.
  std::vector<Expr> words_in(const Expr& root) const {
    const auto is_along = [&](const Expr& e) { return is_read(e) && ir::uses_index(e, axis()); };
    return outermost(root, [&](const Expr& e) { return is_along(e) && !ir::any_node(e->operands, is_along); });
  }

  // As `g_idx[r]` does.
  bool chooses_group(const Expr& e) const {
    return is_read(e) && e->type == ElementType::I64 && ir::uses_index(e, depth()) && !ir::uses_index(e, axis());
  }

  // How many values of k share the value of `expr`: 0 for all of them.
  std::optional<int> group_of(const Expr& expr) const {
    int64_t group = 0;
    const Expr rest = replace_outermost(expr, [&](const Expr& e) -> Expr {
      const std::optional<int64_t> length = group_length(e, depth());
      if (!length || *length % tensorize::fragment_depth(product_.type) != 0 || (group != 0 && group != *length))
        return nullptr;
      group = *length;
      return ir::integer(0);
    });
    return ir::uses_index(rest, depth()) ? std::nullopt : std::optional<int>(group);
  }

  Expr choice_in(const Expr& word) const {
    const auto found = std::ranges::find_if(word->operands, [&](const Expr& at) { return chooses_group(at); });
    return found == word->operands.end() ? nullptr : *found;
  }

  // Whether f32 arithmetic on the operands gives the same.
  bool is_arithmetic(const Expr& e) {
    const auto is_exact = [&](const Expr& value) {
      return value->type == ElementType::F32 ||
             (value->type == ElementType::I64 && bounds_.of(value).within({-(1 << 24), 1 << 24}));
    };
    if (e->op == Op::Cast && e->cast_type == ElementType::F32 && is_read(e->operands[0])) return true;
    if (!is_exact(e) || !std::ranges::all_of(e->operands, is_exact)) return false;
    if (e->op != Op::Cast) return (e->op >= Op::Add && e->op <= Op::Mul) || e->op == Op::Neg;
    const Expr& rounded = e->operands[0];
    const Expr& source =
        rounded->op == Op::Cast && rounded->cast_type == ElementType::F32 ? rounded->operands[0] : rounded;
    const bool is_small = source->type == ElementType::I64
                              ? bounds_.of(source).within({-256, 256})
                              : is_read(source) && is_narrow_float(program_.tensor(source->id).type);
    return e->cast_type == ElementType::F32 || (is_half(e->cast_type) && is_small);
  }

  Expr with_operands_by(const Expr& e, const std::function<Expr(const Expr&)>& convert) {
    std::vector<Expr> operands;
    for (const Expr& operand : e->operands) {
      if (!operands.emplace_back(convert(operand))) return nullptr;
    }
    if (e->op == Op::Cast) return operands[0];
    return e->op == Op::Neg ? operands[0] * real(-1) : ir::binary(e->op, operands[0], operands[1]);
  }

  const BitField& field_of(const Expr& e, const Expr& word, bool is_side) {
    if (const auto known = fields_.find(e); known != fields_.end()) return known->second;
    return fields_[e] =
               match_bit_field(program_, e, word, is_side ? std::vector{axis()} : std::vector{axis(), depth()});
  }

  // The one operand of `e` that has its word, if `e` is arithmetic.
  Expr inner_of(const Expr& e) {
    std::vector<Expr> operands = e->operands;
    std::erase_if(operands, [&](const Expr& operand) { return words_in(operand).empty(); });
    return operands.size() == 1 && is_arithmetic(e) ? operands[0] : nullptr;
  }

  // The field that `e` is, unless a part of it is a simpler one: `(code - 8) * 0.1` needs no table.
  const BitField* best_field(const Expr& e, bool is_side) {
    const std::vector<Expr> words = words_in(e);
    if (words.size() != 1) return nullptr;
    const auto is_simple = [&](const Expr& part) {
      const BitField& field = field_of(part, words[0], is_side);
      return !field.fault && field.packing.coding != Packing::Table;
    };
    Expr core = e;
    while (const Expr inner = inner_of(core)) core = inner;
    if (core != e && (ir::equal(core, words[0]) || (!is_simple(e) && is_simple(core)))) return nullptr;
    const BitField& field = field_of(e, words[0], is_side);
    if (field.fault && !is_side) fault_ = field.fault;
    return field.fault ? nullptr : &field;
  }

  TileRead tile_of(const BitField& field, int group) const {
    return {.read = field.read,
            .side = side_,
            .group = group,
            .packing = field.packing,
            .packed_axis = field.axis,
            .code = field.code,
            .table = field.table};
  }

  static Expr value_of(const BitField& field) {
    const Expr code = ir::cast(ElementType::F32, field.read);
    const double steps = field.offset / field.gain;
    if (field.offset == 0) return code * real(field.gain);
    const bool is_zero_point = steps == std::floor(steps) && std::abs(steps) <= 256;
    return is_zero_point ? (code + real(steps)) * real(field.gain) : code * real(field.gain) + real(field.offset);
  }

  Expr element(const Expr& e) {
    if (const auto number = number_of(e)) return real(*number);
    const std::vector<Expr> words = words_in(e);
    const bool is_chosen =
        !words.empty() && std::ranges::all_of(words, [&](const Expr& word) { return choice_in(word) != nullptr; });
    if (is_chosen || group_of(e)) return side(e);
    if (const BitField* field = best_field(e, false)) return codes(*field);
    if (const Expr regrouped = with_one_factor_of_codes(e)) return element(regrouped);
    return is_arithmetic(e) ? with_operands_by(e, [&](const Expr& operand) { return element(operand); }) : nullptr;
  }

  // `scale * sign * magnitude`, where the last two come from one word.
  Expr with_one_factor_of_codes(const Expr& e) {
    if (e->op != Op::Mul || e->type != ElementType::F32 || words_in(e).size() < 2) return nullptr;
    std::vector<Expr> factors = {e};
    for (size_t i = 0; i < factors.size() && factors.size() < kMostFactors;) {
      const Expr factor = factors[i];
      if (factor->op != Op::Mul || words_in(factor).size() < 2) {
        ++i;
        continue;
      }
      factors[i] = factor->operands[0];
      factors.push_back(factor->operands[1]);
    }
    std::array<Expr, 2> groups = {real(1), real(1)};
    for (const Expr& factor : factors) {
      Expr& group = groups[group_of(factor) ? 1 : 0];
      group = group * factor;
    }
    const bool joins = std::ranges::count_if(factors, [&](const Expr& factor) { return !group_of(factor); }) > 1;
    return joins && words_in(groups[0]).size() == 1 ? groups[0] * groups[1] : nullptr;
  }

  Expr codes(const BitField& field) {
    const Packing& packing = field.packing;
    if (packing.coding == Packing::Whole || (codes_ && !ir::equal(codes_, field.read))) return nullptr;
    if (packing.coding == Packing::Exponent || (packing.coding == Packing::Table && packing.bits > kMostTableBits)) {
      fault_ = "its table has over 32 entries; use codes of at most 5 bits, integers or 8-bit floats";
      return nullptr;
    }
    if (!source_.add_tiles({tile_of(field, 1)})) {
      fault_ = kMisplaced;
      return nullptr;
    }
    codes_ = field.read;
    return value_of(field);
  }

  Expr side(const Expr& e) {
    std::vector<TileRead> tiles;
    const Expr value = side_in_tiles(e, tiles);
    if (value && source_.add_tiles(tiles)) return value;
    const std::optional<int> group = group_of(e);
    if (!group) {
      fault_ = "data chooses among over 240 groups, or their rows are no multiple of 16 bytes; sort k by group once";
      return nullptr;
    }
    if (e->type != ElementType::F32 && !(e->type == ElementType::I64 && bounds_.of(e).within({-(1 << 24), 1 << 24})))
      return nullptr;
    const bool fits_half = half_type_of(program_, e) == product_.type ||
                           (e->type == ElementType::I64 && bounds_.of(e).within({-256, 256}));
    return source_.copied(e, fits_half ? product_.type : ElementType::F32, *group);
  }

  Expr side_in_tiles(const Expr& e, std::vector<TileRead>& tiles) {
    if (const auto number = number_of(e)) return real(*number);
    if (e->op == Op::Scalar && e->type == ElementType::F32) return e;
    const BitField* field = best_field(e, true);
    const bool has_tile = field && program_.tensor(field->read->id).type != ElementType::Bool &&
                          !(field->table && ir::uses_index(field->table, depth()));
    if (!has_tile) {
      const auto convert = [&](const Expr& operand) { return side_in_tiles(operand, tiles); };
      return is_arithmetic(e) ? with_operands_by(e, convert) : nullptr;
    }
    const Expr choice = choice_in(field->read);
    const std::optional<int> group = choice ? 1 : group_of(field->read);
    if (!group) return nullptr;
    TileRead tile = tile_of(*field, *group);
    if (choice) {
      const auto& at = field->read->operands;
      tile.choice = choice;
      const auto along = std::ranges::find(at, choice);
      const int64_t groups = bounds_.most(program_.tensor(tile.read->id).shape[along - at.begin()]);
      if (groups > kMostChosenGroups) return nullptr;
      const int grain = along + 1 == at.end() ? kBytesInVector : 1;
      tile.choices = static_cast<int>(ceil_div(groups + 1, grain) * grain);
      tiles.push_back({.read = choice, .side = side_, .packing = Packing::of(program_.tensor(choice->id).type)});
      if (advice_.empty()) {
        advice_.push_back(remark(choice, "chooses a scale for each term, which takes several times the instructions",
                                 "sort the weights by group once, and gather the other operand in that order"));
      }
    }
    tiles.push_back(tile);
    return value_of(*field);
  }

  Program& program_;
  const Contraction& product_;
  int side_;
  TileSource& source_;
  Refusals& advice_;
  Bounds bounds_;
  ir::ExprMap<BitField> fields_;
  Expr codes_;  // Their tile's read, once it is found.
  const char* fault_ = nullptr;
};

}  // namespace

Expr as_coded_operand(Program& program, const Contraction& product, int side, TileSource& source, Refusals& advice) {
  return Rewriter(program, product, side, source, advice).rewrite(product.operands[side]);
}

}  // namespace tilewright::schedules
