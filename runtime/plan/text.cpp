#include "runtime/plan/text.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "runtime/error.h"
#include "runtime/plan/model.h"
#include "runtime/plan/validate.h"

namespace tilewright::plan {
namespace {

using runtime::fail;
using runtime::Status;
using Words = std::span<const std::string_view>;

constexpr int kMaxFormulaDepth = 1000;

// In the order of their enumerations.
constexpr std::string_view kRoles[] = {"in", "const", "inout", "out", "scalar"};
constexpr std::string_view kValueKinds[] = {"p", "t"};
constexpr std::string_view kArgumentKinds[] = {"pointer", "map", "i32", "i64", "scalar"};
constexpr std::string_view kFormulaKinds[] = {"",  "size", "stride", "address", "resident", "prefetch", "+", "-",
                                              "*", "/",    "%",      "min",     "max",      "<",        "="};

// One description of each structure serves both directions, so that the two cannot drift apart.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view text) : reading_(true), rest_(text) {}

  std::string take_text() { return std::move(text_); }

  template <typename T>
  void document(std::string_view kind, T& value) {
    int kind_index = 0;
    word(kind_index, {&kind, 1});
    int format = kTextFormat;
    field(format);
    if (format > kTextFormat) {
      fail(Status::NewerFormat, "a stored ", kind, " has format ", format, ", and this runtime reads up to ",
           kTextFormat, "; upgrade Tilewright");
    }
    expect(format >= 1, "a format number");
    field(value);
    expect(rest_.empty(), "the end");
  }

 private:
  void expect(bool holds, std::string_view what) const {
    if (!holds) fail(Status::Damaged, "a stored plan or signature is damaged: expected ", what);
  }

  void write(std::string_view token) {
    if (!text_.empty()) text_ += ' ';
    text_ += token;
  }

  std::string_view peek(char end = ' ') const { return rest_.substr(0, rest_.find(end)); }
  void skip(size_t token_bytes) { rest_.remove_prefix(std::min(token_bytes + 1, rest_.size())); }

  int64_t read_integer(char end) {
    const std::string_view token = peek(end);
    int64_t value = 0;
    const auto result = std::from_chars(token.data(), token.data() + token.size(), value);
    expect(result.ec == std::errc() && result.ptr == token.data() + token.size(), "an integer");
    skip(token.size());
    return value;
  }

  // Each item takes at least a byte, which bounds what damaged text can make us allocate.
  size_t read_length(char end) {
    const int64_t length = read_integer(end);
    expect(length >= 0 && length <= std::ssize(rest_), "a length");
    return length;
  }

  template <typename Enum>
  void word(Enum& value, Words words) {
    if (!reading_) return write(words[static_cast<size_t>(value)]);
    const auto found = std::ranges::find(words, peek());
    expect(found != words.end(), "a keyword");
    skip(found->size());
    value = static_cast<Enum>(found - words.begin());
  }

  // A word that may be left out, as it is in the plans of earlier releases.
  bool marker(std::string_view name, bool is_there) {
    if (reading_) is_there = peek() == name;
    if (is_there) reading_ ? skip(name.size()) : write(name);
    return is_there;
  }

  template <typename... T>
  void fields(T&... values) {
    (field(values), ...);
  }

  template <std::integral T>
  void field(T& value) {
    if (!reading_) return write(std::to_string(value));
    const int64_t wide = read_integer(' ');
    value = static_cast<T>(wide);
    expect(value == wide, "a smaller integer");
  }

  void field(std::string& value) {
    if (!reading_) return write(runtime::concat(value.size(), ":", value));
    value = rest_.substr(0, read_length(':'));
    skip(value.size());
  }

  template <typename T>
  void field(std::vector<T>& items) {
    if (reading_) {
      for (size_t left = read_length(' '); left > 0; --left) field(items.emplace_back());
      return;
    }
    write(std::to_string(items.size()));
    for (T& item : items) field(item);
  }

  void field(Formula& formula, int depth = 0) {
    using Kind = Formula::Kind;
    expect(depth < kMaxFormulaDepth, "a formula less than 1000 deep");
    const bool is_number =
        reading_ ? std::ranges::find(kFormulaKinds, peek()) == std::end(kFormulaKinds) : formula.kind == Kind::Constant;
    if (!is_number) word(formula.kind, kFormulaKinds);
    if (formula.kind <= Kind::Address) field(formula.value);
    if (formula.kind == Kind::Stride) field(formula.axis);
    if (formula.kind < Kind::Add) return;
    if (reading_) formula.operands.resize(2);
    for (Formula& operand : formula.operands) field(operand, depth + 1);
  }

  void field(Role& role) { word(role, kRoles); }
  void field(ElementType& type) { word(type, kElementTypeNames); }
  void field(Parameter& p) { fields(p.name, p.role, p.type, p.shape, p.optional); }
  void field(Condition& c) { fields(c.formula, c.message); }
  void field(Signature& s) { fields(s.name, s.sizes, s.parameters, s.requirements); }
  void field(Pointer& p) { fields(p.parameter, p.byte_offset); }
  void field(PixelAxis& a) { fields(a.lower, a.upper, a.step); }
  void field(Plan& p) { fields(p.preconditions, p.size_multiples, p.workspace_bytes, p.launches); }
  void field(Value::Kind& kind) { word(kind, kValueKinds); }
  void field(Value& v) { fields(v.kind, v.index); }
  void field(Temporary& t) { fields(t.name, t.type, t.shape, t.prepared); }
  void field(PieceCall& c) { fields(c.piece, c.arguments, c.sizes, c.prepares, c.lines, c.slices); }
  void field(Model& m) { fields(m.signature, m.temporaries, m.calls); }

  void field(TensorMap& m) {
    fields(m.element_bytes, m.extents, m.byte_strides, m.box, m.swizzle_bytes);
    if (marker("tf32", m.rounds_to_tf32) && reading_) m.rounds_to_tf32 = true;
    if (marker("pixels", !m.pixels.empty())) field(m.pixels);
  }

  void field(Launch& l) {
    fields(l.entry, l.blocks, l.threads, l.cluster, l.shared_bytes, l.overlap, l.arguments, l.registers, l.spill_bytes);
  }

  void field(Argument& argument) {
    word(argument.kind, kArgumentKinds);
    switch (argument.kind) {
      case Argument::Kind::Pointer: return field(argument.pointer);
      case Argument::Kind::TensorMap: return fields(argument.pointer, argument.map);
      case Argument::Kind::Scalar: return field(argument.scalar);
      default: return field(argument.value);
    }
  }

  bool reading_ = false;
  std::string_view rest_;
  std::string text_;
};

template <typename T>
std::string write_document(std::string_view kind, const T& value) {
  Archive archive;
  archive.document(kind, const_cast<T&>(value));  // Writing changes nothing.
  return archive.take_text();
}

}  // namespace

std::string to_text(const Signature& signature) { return write_document("signature", signature); }

std::string to_text(const Plan& plan) { return write_document("plan", plan); }

std::string to_text(const Model& model) { return write_document("model", model); }

Model parse_model(std::string_view text) {
  Model model;
  Archive(text).document("model", model);
  validate(model);
  return model;
}

Signature parse_signature(std::string_view text) {
  Signature signature;
  Archive(text).document("signature", signature);
  validate(signature);
  return signature;
}

Plan parse_plan(std::string_view text, const Signature& signature) {
  Plan plan;
  Archive(text).document("plan", plan);
  validate(plan, signature);
  return plan;
}

}  // namespace tilewright::plan
