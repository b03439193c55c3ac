#include "compiler/lowering/symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "compiler/lowering/arithmetic.h"
#include "compiler/planning/algebra.h"
#include "compiler/planning/bounds.h"
#include "compiler/planning/layout.h"

namespace tilewright::lowering {
namespace {

using Argument = plan::Argument;
using Kind = plan::Formula::Kind;

template <typename Node>
bool convert(const Symbols& symbols, const Expr& expr, Kind kind, plan::Formula& result) {
  const Node* node = expr.as<Node>();
  if (node) result = plan::Formula::binary(kind, symbols.to_formula(node->a), symbols.to_formula(node->b));
  return node != nullptr;
}

}  // namespace

Symbols::Symbols(const planning::Program& program, std::vector<int64_t> size_multiples)
    : program_(program), size_multiples_(std::move(size_multiples)) {}

Expr Symbols::add(Symbol symbol) {
  Expr variable = hi::Variable::make(symbol.type, symbol.name, Halide::Parameter(symbol.type, false, 0, symbol.name));
  if (std::ranges::find(symbols_, symbol.name, &Symbol::name) == symbols_.end()) symbols_.push_back(std::move(symbol));
  return variable;
}

Expr Symbols::formula(const std::string& name, const plan::Formula& formula, Type type) {
  return add(
      {name, type, {.kind = type.bits() == 32 ? Argument::Kind::Int32 : Argument::Kind::Int64, .value = formula}});
}

Expr Symbols::extent(const ir::Expr& sizes) {
  const planning::Interval range = planning::Bounds(program_).of(sizes);
  if (range.max > plan::kMaxExtent) {
    throw UserError(fmt::format("{}: the extent {} can reach {}, and the limit is {}; split it over two indices",
                                program_.source().name, ir::to_string(program_.source(), sizes), range.max,
                                plan::kMaxExtent));
  }
  if (range.min == range.max || range.max <= 0) return static_cast<int>(std::max<int64_t>(range.max, 0));
  for (const auto& [known, variable] : extents_) {
    if (planning::same_value(known, sizes)) return variable;
  }
  // The kernel gets the count of whole vectors, so that Halide sees the multiple.
  const int multiple = planning::known_multiple(sizes, size_multiples_);
  std::string name = sizes->op == ir::Op::Size ? "size_" + program_.source().sizes[sizes->id]
                                               : "extent" + std::to_string(extents_.size());
  if (multiple > 1) name += fmt::format(".over_{}", multiple);
  const ir::Expr count = (range.min < 0 ? planning::greatest(sizes, ir::integer(0)) : sizes) / multiple;
  const Expr variable = formula(name, ir::to_formula(count));
  return extents_.emplace_back(sizes, multiple > 1 ? variable * multiple : variable).second;
}

Expr Symbols::scalar(int parameter) {
  const ElementType type = ir::value_type(program_.tensor(parameter).type);
  const Expr value = add({"scalar_" + program_.tensor(parameter).name,
                          is_float(type) ? value_type(type) : Halide::Int(64),
                          {.kind = Argument::Kind::Scalar, .scalar = parameter}});
  return type == ElementType::Bool ? value != 0 : value;
}

plan::Formula Symbols::to_formula(const Expr& expr) const {
  if (const auto value = hi::as_const_int(expr)) return plan::Formula::constant(*value);
  if (const auto* variable = expr.as<hi::Variable>()) {
    const auto found = std::ranges::find(symbols_, variable->name, &Symbol::name);
    if (found != symbols_.end()) return found->argument.value;
  }
  plan::Formula result;
  if (convert<hi::Add>(*this, expr, Kind::Add, result) || convert<hi::Sub>(*this, expr, Kind::Subtract, result) ||
      convert<hi::Mul>(*this, expr, Kind::Multiply, result) || convert<hi::Div>(*this, expr, Kind::Divide, result) ||
      convert<hi::Mod>(*this, expr, Kind::Modulo, result) || convert<hi::Min>(*this, expr, Kind::Min, result) ||
      convert<hi::Max>(*this, expr, Kind::Max, result)) {
    return result;
  }
  std::ostringstream text;
  text << expr;
  throw InternalError("the grid depends on " + text.str());
}

std::string Symbols::name(int tensor) {
  const std::string text = fmt::format("{}_{}", program_.tensor(tensor).name, tensor);
  tensors_[text] = tensor;
  return text;
}

std::string Symbols::memory(int tensor) {
  const int owner = program_.owner(tensor);
  if (!program_.is_shared(owner)) {
    add({name(owner), Halide::Handle(), {.kind = Argument::Kind::Pointer}, owner});
  }
  return name(owner);
}

Type Symbols::unit_type(int tensor) const { return stored_type(program_.tensor(tensor).type, program_.target); }

std::vector<Expr> Symbols::shape(int tensor) {
  std::vector<Expr> extents;
  for (const ir::Expr& dimension : planning::unit_shape(program_, tensor)) extents.push_back(extent(dimension));
  return extents;
}

Expr Symbols::tensor_map(int tensor, const std::vector<int>& box, int swizzle_bytes, bool rounds_to_tf32,
                         const std::vector<plan::PixelAxis>& pixels) {
  rely_on_alignment(tensor);
  const std::vector<plan::Formula> strides = byte_strides(tensor);
  plan::TensorMap map{unit_type(tensor).bytes(),
                      {},
                      {strides.rbegin(), strides.rend()},
                      {box.rbegin(), box.rend()},
                      swizzle_bytes,
                      rounds_to_tf32,
                      pixels};
  for (const ir::Expr& length : planning::unit_shape(program_, tensor))
    map.extents.insert(map.extents.begin(), ir::to_formula(length));
  std::string map_name = fmt::format("{}.map_{}", name(tensor), fmt::join(box, "x"));
  for (const plan::PixelAxis& axis : pixels) map_name += fmt::format("_{}_{}_{}", axis.lower, axis.upper, axis.step);
  add({map_name, Halide::Handle(), {.kind = Argument::Kind::TensorMap, .map = map}, program_.owner(tensor)});
  return hi::Variable::make(Halide::UInt(64), map_name);
}

}  // namespace tilewright::lowering
