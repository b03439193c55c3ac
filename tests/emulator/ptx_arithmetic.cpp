// Instructions that each lane computes on its own. The approximate ones are exact here.
#include <cmath>
#include <limits>

#include "compiler/reference/rounding.h"
#include "tests/emulator/arithmetic.h"
#include "tests/emulator/ptx.h"

namespace tilewright::emulator {
namespace {

using Function = std::function<Value(Instruction&, const Values&)>;

Value flushed(Builder& builder, const Value& value) {
  const auto flush = [](float x) {
    return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0F, x) : x;
  };
  return builder.map<float, float>(kF32, flush, value);
}

// Halves are computed in f32, each of a pair by itself.
std::function<void(Instruction&)> elementwise(const Function& function) {
  return [function](Instruction& ptx) {
    Builder& builder = ptx.builder;
    const Type type = ptx.types().back();
    const bool flushes = ptx.has("ftz") && type == kF32;
    for (const char* precision : {"approx", "full", "lo"}) ptx.has(precision);
    std::vector<Values> arguments(ptx.is_pair() ? 2 : 1);
    for (size_t operand = 1; operand < ptx.operand_count(); ++operand) {
      const Values parts =
          ptx.is_pair() ? reinterpret(builder, {ptx.in(operand, kU32)}, type) : Values{ptx.in(operand, type)};
      for (size_t i = 0; i < parts.size(); ++i) {
        const Value wide = type.is_float() && type.bits == 16 ? convert(builder, parts[i], kF32) : parts[i];
        arguments[i].push_back(flushes ? flushed(builder, wide) : wide);
      }
    }
    Values results;
    for (const Values& own : arguments) {
      const Value result = convert(builder, function(ptx, own), type);
      results.push_back(flushes ? flushed(builder, result) : result);
    }
    ptx.out(0, ptx.is_pair() ? reinterpret(builder, results, kU32)[0] : results[0]);
  };
}

auto operation(Op op) {
  return elementwise([op](Instruction& ptx, const Values& x) { return binary(ptx.builder, op, x.at(0), x.at(1)); });
}

auto function_named(const std::string& name) {
  return elementwise([name](Instruction& ptx, const Values& x) { return library(ptx.builder, name, x).value(); });
}

Value is_ordered(Builder& builder, const Value& a, const Value& b) {
  return binary(builder, Op::And, binary(builder, Op::Equal, a, a), binary(builder, Op::Equal, b, b));
}

Value extreme(Instruction& ptx, const Values& x) {
  Builder& builder = ptx.builder;
  if (!x[0].type.is_float()) return binary(builder, ptx.name() == "min" ? Op::Min : Op::Max, x[0], x[1]);
  const Value number = library(builder, "f" + ptx.name(), x).value();
  return ptx.has("NaN") ? select(builder, is_ordered(builder, x[0], x[1]), number, builder.undefined(number.type))
                        : number;
}

Value reciprocal(Instruction& ptx, const Values& x) {
  return binary(ptx.builder, Op::Div, convert(ptx.builder, ptx.builder.constant(kU32, 1), x[0].type), x[0]);
}

Value negated(Instruction& ptx, const Values& x) {
  return binary(ptx.builder, Op::Mul, x[0], convert(ptx.builder, ptx.builder.constant(kI32, -1), x[0].type));
}

void compare(Instruction& ptx) {
  Builder& builder = ptx.builder;
  const Type type = ptx.types().back();
  const Value a = ptx.in(1, type);
  const Value b = ptx.in(2, type);
  if (ptx.has("eq")) ptx.out(0, binary(builder, Op::Equal, a, b));
  if (ptx.has("ne"))
    ptx.out(0, binary(builder, Op::Or, binary(builder, Op::Less, a, b), binary(builder, Op::Less, b, a)));
  if (ptx.has("lt")) ptx.out(0, binary(builder, Op::Less, a, b));
  if (ptx.has("le")) ptx.out(0, binary(builder, Op::LessEqual, a, b));
  if (ptx.has("gt")) ptx.out(0, binary(builder, Op::Less, b, a));
  if (ptx.has("ge")) ptx.out(0, binary(builder, Op::LessEqual, b, a));
}

void change_type(Instruction& ptx) {
  Builder& builder = ptx.builder;
  const std::vector<Type> types = ptx.types();
  // Of two sources, the first goes to the upper half.
  Values results;
  for (size_t operand = ptx.operand_count(); operand-- > 1;) {
    Value source = ptx.in(operand, types.at(1));
    for (const auto& [modifier, name] :
         {std::pair("rzi", "trunc"), {"rni", "rint"}, {"rmi", "floor"}, {"rpi", "ceil"}}) {
      if (ptx.has(modifier)) source = library(builder, name, {convert(builder, source, kF64)}).value();
    }
    results.push_back(convert(builder, source, types[0]));
  }
  ptx.out(0, results.size() == 1 ? results[0] : reinterpret(builder, results, kU32)[0]);
}

// Of the two sources, the first goes to the upper byte.
auto to_fp8_pair(ElementType type) {
  return [type](Instruction& ptx) {
    const auto pair = [type](float high, float low) {
      return reference::to_narrow(type, high) << 8 | reference::to_narrow(type, low);
    };
    ptx.out(0, ptx.builder.map<uint32_t, float, float>(kU16, pair, ptx.in(1, kF32), ptx.in(2, kF32)));
  };
}

auto from_fp8_pair(ElementType type) {
  return [type](Instruction& ptx) {
    const auto pair = [type](uint32_t codes) {
      const auto half = [&](int byte) -> uint32_t {
        return reference::to_f16(reference::from_narrow(type, codes >> 8 * byte & 0xFF));
      };
      return half(1) << 16 | half(0);
    };
    ptx.out(0, ptx.builder.map<uint32_t, uint32_t>(kU32, pair, ptx.in(1, kU16)));
  };
}

void move(Instruction& ptx) {
  const int bits = ptx.types().back().bits;
  const auto part = [&](size_t operand) { return Type{Type::UInt, bits / static_cast<int>(ptx.item_count(operand))}; };
  ptx.all_out(0,
              reinterpret(ptx.builder, ptx.all_in(1, ptx.item_count(1) == 1 ? ptx.types().back() : part(1)), part(0)));
}

void choose(Instruction& ptx) {
  const Type type = ptx.types().back();
  ptx.out(0, select(ptx.builder, ptx.in(3, kBool), ptx.in(1, type), ptx.in(2, type)));
}

template <typename Bitwise>
void of_three_words(Instruction& ptx, Bitwise function) {
  ptx.has("b32");
  ptx.out(0, ptx.builder.map<uint32_t, uint32_t, uint32_t, uint32_t>(kU32, function, ptx.in(1, kU32), ptx.in(2, kU32),
                                                                     ptx.in(3, kU32)));
}

void look_up_bits(Instruction& ptx) {
  of_three_words(ptx, [table = ptx.immediate(4)](uint32_t a, uint32_t b, uint32_t c) {
    uint32_t result = 0;
    for (int row = 0; row < 8; ++row)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
    return result;
  });
}

// Each nibble of the selector picks one of eight bytes, and its top bit spreads that byte's sign.
void permute_bytes(Instruction& ptx) {
  of_three_words(ptx, [](uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      const uint32_t byte = (selector & 4 ? high : low) >> (selector & 3) * 8 & 0xFF;
      result |= (selector & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  });
}

}  // namespace

Instructions arithmetic_instructions() {
  return {{"add", operation(Op::Add)},
          {"sub", operation(Op::Sub)},
          {"mul", operation(Op::Mul)},
          {"div.full", operation(Op::Div)},
          {"div.approx", operation(Op::Div)},
          {"div.rn", operation(Op::Div)},
          {"and", operation(Op::And)},
          {"or", operation(Op::Or)},
          {"xor", operation(Op::Xor)},
          {"fma", function_named("fma")},
          {"abs", function_named("fabs")},
          {"sqrt", function_named("sqrt")},
          {"rsqrt", function_named("rsqrt")},
          {"ex2", function_named("exp2")},
          {"lg2", function_named("log2")},
          {"sin", function_named("sin")},
          {"cos", function_named("cos")},
          {"tanh", function_named("tanh")},
          {"min", elementwise(extreme)},
          {"max", elementwise(extreme)},
          {"rcp", elementwise(reciprocal)},
          {"neg", elementwise(negated)},
          {"setp", compare},
          {"selp", choose},
          {"cvt", change_type},
          {"cvt.rn.satfinite.e4m3x2.f32", to_fp8_pair(ElementType::F8E4M3)},
          {"cvt.rn.satfinite.e5m2x2.f32", to_fp8_pair(ElementType::F8E5M2)},
          {"cvt.rn.f16x2.e4m3x2", from_fp8_pair(ElementType::F8E4M3)},
          {"cvt.rn.f16x2.e5m2x2", from_fp8_pair(ElementType::F8E5M2)},
          {"mov", move},
          {"lop3", look_up_bits},
          {"prmt", permute_bytes}};
}

}  // namespace tilewright::emulator
