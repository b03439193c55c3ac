#include "compiler/planning/bit_fields.h"

#include <bit>
#include <cmath>
#include <set>

#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/numbers.h"

namespace tilewright::planning {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kLongestPeriod = 256;
constexpr uint64_t kAllBits = ~uint64_t{0};

constexpr const char* kIrregular =
    "its bits do not repeat along one axis, in a period that divides 256; pack each run of values in the same way";
constexpr const char* kStraddles =
    "a value is not one run of bits within a byte, at a constant place; store 1, 2, 4 or 8 bits a value, and write "
    "the shifts without reading a tensor";
constexpr const char* kUneven = "the values of one word are decoded in different ways; use one rule or table for all";

std::optional<int> exponent_of(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return value > 0 && std::has_single_bit(bits) ? std::optional(std::countr_zero(bits)) : std::nullopt;
}

// `root` at the member of a cell, with the cell's number taken out of each operation that leaves whole cells alone.
Expr at_member(const Expr& root, int index, int cell, int period, int member) {
  const Expr position = ir::index(cell) * period + member;
  return ir::rewrite(ir::substitute(root, {{index, position}}), [&](const Expr& node) {
    const bool divides = node->op == Op::Div || node->op == Op::Mod;
    const bool masks = node->op == Op::BitAnd || node->op == Op::BitOr || node->op == Op::BitXor;
    if (node->type != ElementType::I64 || (!divides && !masks) || !ir::uses_index(node, cell)) return computed(node);
    const int64_t second = constant_of(node->operands[1]).value_or(0);
    const std::optional<int64_t> step = slope(node->operands[0], cell);
    if (second <= 0 || second > plan::kMaxExtent || !step) return node;
    if (*step % (divides ? second : static_cast<int64_t>(std::bit_ceil<uint64_t>(second + 1))) != 0) return node;
    const int64_t kept = node->op == Op::Div                             ? *step / second
                         : node->op == Op::Mod || node->op == Op::BitAnd ? 0
                                                                         : *step;
    const Expr first = ir::rewrite(ir::substitute(node->operands[0], {{cell, ir::integer(0)}}), computed);
    return ir::index(cell) * kept + computed(ir::binary(node->op, first, node->operands[1]));
  });
}

// Finds the bits of an index that an expression's value may depend on.
class Demand {
 public:
  Demand(const Expr& root, int index) : index_(index) { add(root, kAllBits); }
  uint64_t bits() const { return bits_; }

 private:
  void add(const Expr& expr, uint64_t wanted) {
    if (wanted == 0 || !ir::uses_index(expr, index_) || !seen_.emplace(expr.get(), wanted).second) return;
    if (expr->op == Op::Index) bits_ |= wanted;
    for (size_t i = 0; i < expr->operands.size(); ++i)
      add(expr->operands[i], expr->type == ElementType::I64 ? of_operand(*expr, i, wanted) : kAllBits);
  }

  static uint64_t of_operand(const ir::Node& node, size_t which, uint64_t wanted) {
    const auto other = node.operands.size() == 2 ? constant_of(node.operands[1 - which]) : std::nullopt;
    const std::optional<int> power = exponent_of(other.value_or(0));
    const bool is_count = which == 0 && other && *other >= 0 && *other < 64;
    const uint64_t with_carries = kAllBits >> std::countl_zero(wanted);
    // The sign fills the bits that are shifted in.
    const auto raised = [&](int64_t count) {
      return wanted << count | (wanted >> (63 - count) != 0 ? ~(kAllBits >> 1) : 0);
    };
    switch (node.op) {
      case Op::BitAnd: return wanted & static_cast<uint64_t>(other.value_or(-1));
      case Op::BitOr: return wanted & ~static_cast<uint64_t>(other.value_or(0));
      case Op::BitXor: return wanted;
      case Op::ShiftLeft: return is_count ? wanted >> *other : kAllBits;
      case Op::ShiftRight: return is_count ? raised(*other) : kAllBits;
      case Op::Mul: return power ? wanted >> *power : with_carries;
      case Op::Div: return which == 0 && power ? raised(*power) : kAllBits;
      case Op::Mod: return which == 0 && power ? wanted & (*other - 1) : kAllBits;
      case Op::Add:
      case Op::Sub:
      case Op::Neg: return with_carries;
      case Op::Where: return which == 0 ? kAllBits : wanted;
      default: return kAllBits;
    }
  }

  int index_;
  uint64_t bits_ = 0;
  std::set<std::pair<const ir::Node*, uint64_t>> seen_;
};

double meaning(Packing::Coding coding, int bits, int code) {
  const int top = 1 << (bits - 1);
  if (coding == Packing::Unsigned) return code;
  if (coding == Packing::Signed) return (code ^ top) - top;
  if (coding == Packing::Exponent) return code == 255 ? INFINITY : std::ldexp(1, code - 127);
  const int fraction_bits = coding == Packing::E2M1 ? 1 : coding == Packing::E4M3 ? 3 : 2;
  const int bias = (top >> (fraction_bits + 1)) - 1;
  const int magnitude = code % top;
  const int exponent = magnitude >> fraction_bits;
  const int significand = magnitude % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
  double value = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  if (coding == Packing::E5M2 && magnitude >= 0x7C) value = magnitude == 0x7C ? INFINITY : NAN;
  if (coding == Packing::E4M3 && magnitude == 0x7F) value = NAN;
  return code >= top ? -value : value;
}

bool same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool same_entry(const Expr& a, const Expr& b) {
  return number_of(a) && number_of(b) ? same_number(*number_of(a), *number_of(b)) : ir::equal(a, b);
}

// Whether the entries are a multiple of what `coding` gives, plus a constant.
bool fit(BitField& field, Packing::Coding coding, const std::vector<Expr>& entries) {
  if (!std::ranges::all_of(entries, [](const Expr& entry) { return number_of(entry).has_value(); })) return false;
  const int bits = field.packing.bits;
  const double offset = coding == Packing::Exponent ? 0 : *number_of(entries[0]);
  const double gain = coding == Packing::Exponent ? 1 : (*number_of(entries[1]) - offset) / meaning(coding, bits, 1);
  if (static_cast<float>(gain) != gain || static_cast<float>(offset) != offset) return false;
  for (int code = 0; code < 1 << bits; ++code) {
    if (!same_number(*number_of(entries[code]), meaning(coding, bits, code) * gain + offset)) return false;
  }
  field.packing.coding = coding;
  field.gain = gain;
  field.offset = offset;
  return true;
}

// `blocks[j, r / 32, r % 32 / 2]` reads a matrix.
Expr with_merged_axes(Program& program, Expr read, int index) {
  for (size_t axis = read->operands.size(); axis-- > 1;) {
    std::vector<Expr> at = read->operands;
    const ir::Tensor tensor = program.tensor(read->id);
    std::vector<Expr> shape = tensor.shape;
    const int64_t inner = constant_of(shape[axis]).value_or(0);
    const bool has_padding = axis + 1 == shape.size() &&
                             (program.storage(read->id).row_multiple > 1 || inner * bits_of(tensor.type) % 8 != 0);
    if (!ir::uses_index(at[axis - 1], index) || !ir::uses_index(at[axis], index) || has_padding ||
        !Bounds(program).of(at[axis]).within({0, inner - 1}) ||
        Bounds(program).most({shape[axis - 1], shape[axis]}) > plan::kMaxExtent) {
      continue;
    }
    at[axis] = at[axis - 1] * inner + at[axis];
    shape[axis] = shape[axis - 1] * inner;
    for (std::vector<Expr>* list : {&at, &shape}) list->erase(list->begin() + static_cast<ptrdiff_t>(axis - 1));
    read = program.read(program.view(read->id, tensor.type, shape), at);
  }
  return read;
}

class PackingMatcher {
 public:
  PackingMatcher(Program& program, const Expr& value, const Expr& word)
      : program_(program),
        type_(program.tensor(word->id).type),
        word_(program.add_loop(ir::integer(1)).index),
        cell_(program.add_loop(ir::integer(1)).index),
        field_{.read = word, .packing = Packing::of(type_)} {
    const Expr stand_in = ir::cast(word->type, ir::index(word_));
    if (!ir::equal(value, word))
      rule_ = replace_outermost(value, [&](const Expr& e) { return ir::equal(e, word) ? stand_in : nullptr; });
  }

  BitField match(const std::vector<int>& indices) {
    if (rule_ && !is_integer(type_)) return {.fault = "it is no sum or product of its narrow floats; store it decoded"};
    for (int index : indices) field_.read = with_merged_axes(program_, field_.read, index);
    std::vector<int> packed = indices;
    std::erase_if(packed, [&](int index) { return !rule_ || !ir::uses_index(rule_, index); });
    for (int index : indices) {
      const auto is_uneven = [&](const Expr& position) { return slope(position, index).value_or(2) > 1; };
      if (packed.empty() && std::ranges::any_of(field_.read->operands, is_uneven)) packed = {index};
    }
    if (packed.size() > 1 || (packed.size() == 1 && !find_cells(packed[0]))) return {.fault = kIrregular};
    if (packed.empty()) members_ = {{0, rule_ ? ir::rewrite(rule_, computed) : nullptr}};
    field_.packing.places.clear();
    for (const Member& member : members_)
      field_.packing.places.push_back(static_cast<int>(member.element) * bits_of(type_));
    if (const char* fault = rule_ ? find_codes() : nullptr) return {.fault = fault};
    return field_;
  }

 private:
  // One value of a cell.
  struct Member {
    int64_t element;
    Expr rule;  // Of the index `word_`.
  };

  bool find_cells(int index) {
    std::vector<Expr> at = field_.read->operands;
    const auto uses_it = [&](const Expr& position) { return ir::uses_index(position, index); };
    if (std::ranges::count_if(at, uses_it) != 1) return false;
    const auto position = std::ranges::find_if(at, uses_it);
    int period = 1;
    while (period <= kLongestPeriod && !repeats(*position, index, period)) period *= 2;
    if (period > kLongestPeriod) return false;
    const int64_t start = std::ranges::min(members_, {}, &Member::element).element;
    for (Member& member : members_) member.element -= start;
    if (std::ranges::max(members_, {}, &Member::element).element >= field_.packing.elements) return false;
    *position = ir::index(index) / period * field_.packing.elements + start;
    field_.read = program_.read(field_.read->id, at);
    field_.axis = static_cast<int>(position - at.begin());
    field_.packing.is_along_line = position + 1 == at.end();
    return true;
  }

  bool repeats(const Expr& position, int index, int period) {
    members_.clear();
    for (int member = 0; member < period; ++member) {
      const Expr own = at_member(position, index, cell_, period, member);
      const Expr rule = rule_ ? at_member(rule_, index, cell_, period, member) : nullptr;
      const int64_t step = slope(own, cell_).value_or(0);
      const auto element = constant_of(ir::rewrite(ir::substitute(own, {{cell_, ir::integer(0)}}), computed));
      if (step < 1 || step > period || !element || (rule && ir::uses_index(rule, cell_))) return false;
      if (member > 0 && step != field_.packing.elements) return false;
      field_.packing.elements = static_cast<int>(step);
      members_.push_back({*element, rule});
    }
    return true;
  }

  bool is_signed() const { return Interval::of_type(type_).min < 0; }

  // A word with nothing but this code in it.
  Expr word_with(const Expr& code, int place) const {
    const int64_t sign = is_signed() ? int64_t{1} << (bits_of(type_) - 1) : 0;
    const Expr bits = code * (int64_t{1} << place);
    if (int64_t{1} << (place + field_.packing.bits - 1) < sign || sign == 0) return bits;
    return choose(less(bits, ir::integer(sign)), bits, bits - 2 * sign);
  }

  const char* find_codes() {
    const int width = bits_of(type_);
    if (width > 32) return "its words have 64 bits; declare them as twice as many `i32`";
    Packing& packing = field_.packing;
    packing.bits = 0;
    std::vector<int> starts;
    for (const Member& member : members_) {
      const uint64_t wanted = Demand(member.rule, word_).bits();
      const uint64_t sign = is_signed() && wanted >> width != 0 ? uint64_t{1} << (width - 1) : 0;
      const uint64_t own = (wanted & ~(kAllBits << width)) | sign;
      if (own == 0) return kUneven;
      starts.push_back(std::countr_zero(own));
      packing.bits = std::max(packing.bits, 64 - std::countl_zero(own) - starts.back());
    }
    std::vector<Expr> entries;
    ir::ExprSet checked;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (starts[i] % 8 + packing.bits > std::min(width, 8)) return kStraddles;
      packing.places[i] += starts[i];
      if (!checked.insert(members_[i].rule).second) continue;
      for (int code = 0; code < 1 << packing.bits; ++code) {
        const Expr word = word_with(ir::integer(code), starts[i]);
        const Expr entry = ir::rewrite(ir::substitute(members_[i].rule, {{word_, word}}), computed);
        if (i == 0) entries.push_back(entry);
        if (!same_entry(entry, entries[code])) return kUneven;
      }
    }
    if (std::ranges::all_of(entries, [&](const Expr& entry) { return same_entry(entry, entries[0]); })) return kUneven;
    std::vector codings = {Packing::Unsigned, Packing::Signed};
    if (packing.bits == 4) codings.push_back(Packing::E2M1);
    if (packing.bits == 8) codings.insert(codings.end(), {Packing::E4M3, Packing::E5M2, Packing::Exponent});
    if (std::ranges::any_of(codings, [&](Packing::Coding coding) { return fit(field_, coding, entries); }))
      return nullptr;
    packing.coding = Packing::Table;
    field_.code = program_.add_loop(ir::integer(1 << packing.bits));
    const Expr word = word_with(ir::index(field_.code.index), starts[0]);
    field_.table = ir::cast(ElementType::F32, ir::substitute(members_[0].rule, {{word_, word}}));
    return nullptr;
  }

  Program& program_;
  ElementType type_;
  int word_;   // Indices that stand for the word,
  int cell_;   // and for the number of its cell.
  Expr rule_;  // The value, unless it is the word itself.
  BitField field_;
  std::vector<Member> members_;
};

}  // namespace

BitField match_bit_field(Program& program, const Expr& value, const Expr& word, const std::vector<int>& indices) {
  return PackingMatcher(program, value, word).match(indices);
}

}  // namespace tilewright::planning
