#include "tests/emulator/ptx.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "tests/emulator/arithmetic.h"

namespace tilewright::emulator {
namespace {

constexpr const char* kSpaces = " \t\n";

// Memory is sequentially consistent here, and has no caches.
const std::set<std::string> kIdleModifiers = {
    "sync",    "aligned", "rn",  "weak", "relaxed", "acquire", "release", "acq_rel", "volatile",       "cta",
    "cluster", "gpu",     "sys", "ca",   "cg",      "cs",      "nc",      "tile",    "L2::cache_hint", "L2::128B",
    "L2::256B"};

std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos; at += words.back().size())
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
  return words;
}

// Takes the first word off `text`.
std::string take_word(std::string& text) {
  text.erase(0, text.find_first_not_of(kSpaces));
  const std::string word = text.substr(0, text.find_first_of(kSpaces));
  text.erase(0, word.size());
  return word;
}

std::optional<int> as_number(const std::string& text) {
  if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return std::stoi(text);
}

std::optional<Type> as_type(std::string name) {
  if (name == "pred") return kBool;
  if (name.ends_with("16x2")) name.resize(name.size() - 2);
  // As bf16 is to f16, e5m2 has the wider exponent of the two.
  if (name == "e4m3" || name == "e5m2") return Type{name == "e4m3" ? Type::Float : Type::BFloat, 8};
  if (name == "bf16") return Type{Type::BFloat, 16};
  const size_t kind = std::string_view("sufb").find(name[0]);
  const auto bits = as_number(name.substr(1));
  if (kind == std::string::npos || !bits) return std::nullopt;
  return Type{std::array{Type::Int, Type::UInt, Type::Float, Type::UInt}[kind], *bits};
}

// A branch back is a loop that waits: for an mbarrier that has just refused, or else for another warp's store.
void branch_back(Builder& builder, const Value& condition, size_t target) {
  builder.add([condition, target](Warp& warp) {
    if (warp.where(condition.slot) == 0) return;
    warp.next = target;
    if (const Mbarrier* barrier = warp.refused_by)
      return warp.sleep(barrier, [barrier] { return barrier->describe(); });
    warp.sleep(&warp.block->cluster->grid->memory, [] { return "a word in global memory to change"; });
  });
}

}  // namespace

void translate_ptx(Builder& builder, const std::string& text, Values& operands) {
  Registers registers;
  for (size_t i = 0; i < operands.size(); ++i) registers["$" + std::to_string(i)] = operands[i];
  std::map<std::string, size_t> labels;
  for (std::string statement : split(text, ";")) {
    statement.erase(0, statement.find_first_not_of("{} \t\n"));
    std::string word = take_word(statement);
    if (word.ends_with(':')) {
      labels[word.substr(0, word.size() - 1)] = builder.position();
      builder.add([](Warp& warp) { warp.refused_by = nullptr; });
      word = take_word(statement);
    }
    Value condition = builder.constant(kBool, 1);
    if (word.starts_with('@')) {
      condition = Instruction(builder, registers, "@ " + word.substr(1), false).in(0, kBool);
      word = take_word(statement);
    }
    if (word == ".reg") {
      const Type type = as_type(take_word(statement).substr(1)).value();
      for (const std::string& name : split(statement, ", ")) registers[name] = builder.undefined(type);
    } else if (word == "bra" || word == "bra.uni") {
      const auto label = labels.find(take_word(statement));
      if (label == labels.end()) fault("the emulator knows only branches that go back");
      branch_back(builder, condition, label->second);
    } else if (!word.empty()) {
      // Lanes that skip an instruction keep what they had, in a register of its own.
      for (auto& [name, value] : registers) {
        if (condition.known) break;
        const Value before = std::exchange(value, builder.temporary(value.type));
        builder.assign(value, before);
      }
      builder.when(condition, [&] { Instruction(builder, registers, word + statement, !condition.known).translate(); });
    }
  }
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = registers["$" + std::to_string(i)];
}

Instruction::Instruction(Builder& builder, Registers& registers, const std::string& text, bool is_predicated)
    : builder(builder), registers_(registers), is_predicated_(is_predicated) {
  std::string rest = text;
  opcode_ = take_word(rest);
  parts_ = split(opcode_, ".");
  std::erase_if(rest, [](char c) { return std::isspace(c); });
  int depth = 0;
  for (char& c : rest) {
    depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    if (c == ',' && depth == 0) c = ';';
  }
  for (const std::string& operand : split(rest, ";")) operands_.push_back(split(operand, "{}[],|"));
}

void Instruction::translate() {
  static const Instructions table = [] {
    Instructions all;
    for (const auto part : {arithmetic_instructions, barrier_instructions, memory_instructions, product_instructions,
                            tma_instructions, warp_instructions}) {
      all.merge(part());
    }
    return all;
  }();
  for (size_t count = parts_.size(); count > 0; --count) {
    const auto found = table.find(fmt::format("{}", fmt::join(parts_.begin(), parts_.begin() + count, ".")));
    if (found == table.end()) continue;
    unread_ = {parts_.begin() + count, parts_.end()};
    found->second(*this);
    for (const std::string& modifier : unread_) {
      if (!kIdleModifiers.contains(modifier)) fault("the emulator does not know .{} in {}", modifier, opcode_);
    }
    return;
  }
  fault("the emulator does not know the instruction {}", opcode_);
}

bool Instruction::has(const std::string& modifier) {
  unread_.erase(modifier);
  return std::ranges::count(parts_, modifier) > 0;
}

std::optional<int> Instruction::number_after(const std::string& prefix) {
  for (const std::string& part : parts_) {
    if (!part.starts_with(prefix) || !std::isdigit(part[prefix.size()])) continue;
    unread_.erase(part);
    return std::stoi(part.substr(prefix.size()));
  }
  return std::nullopt;
}

std::vector<Type> Instruction::types() {
  std::vector<Type> found;
  for (const std::string& part : parts_) {
    if (const auto type = as_type(part); type && has(part)) found.push_back(*type);
  }
  if (found.empty()) fault("the emulator knows none of the types of {}", opcode_);
  return found;
}

const std::vector<std::string>& Instruction::items(size_t operand) const {
  if (operand >= operands_.size()) fault("{} has too few operands", opcode_);
  return operands_[operand];
}

Value Instruction::value_of(const std::string& text, Type type) {
  if (text.starts_with('!')) return binary(builder, Op::Xor, value_of(text.substr(1), type), 1);
  if (const size_t plus = text.find('+'); plus != std::string::npos)
    return binary(builder, Op::Add, value_of(text.substr(0, plus), type), value_of(text.substr(plus + 1), type));
  if (const auto found = registers_.find(text); found != registers_.end()) {
    const Value& value = found->second;
    // A shared address may come in 64 bits.
    return value.type.is_wide() == type.is_wide() ? value.as(type) : convert(builder, value, type);
  }
  if (!std::isdigit(text[0]) && text[0] != '-') fault("{} has no operand {}", opcode_, text);
  if (text.starts_with("0f") || text.starts_with("0F") || text.starts_with("0d") || text.starts_with("0D"))
    return builder.constant(type, std::stoull(text.substr(2), nullptr, 16));
  if (type.is_float()) return convert(builder, builder.constant(kF64, std::bit_cast<uint64_t>(std::stod(text))), type);
  return builder.constant(type, std::stoull(text, nullptr, 0));
}

Value Instruction::in(size_t operand, Type type, size_t item) { return value_of(items(operand).at(item), type); }

Values Instruction::all_in(size_t operand, Type type, size_t first_item) {
  Values values;
  for (size_t item = first_item; item < item_count(operand); ++item) values.push_back(in(operand, type, item));
  return values;
}

int Instruction::immediate(size_t operand) {
  const Value value = in(operand, kI32);
  if (!value.known) fault("operand {} of {} must be a constant", operand, opcode_);
  return static_cast<int32_t>(*value.known);
}

void Instruction::out(size_t operand, const Value& value, size_t item) {
  const std::string& name = items(operand).at(item);
  if (name == "_") return;
  const auto found = registers_.find(name);
  if (found == registers_.end()) fault("{} has no register {}", opcode_, name);
  Value& target = found->second;
  const Type type{value.type.kind == Type::Int ? Type::Int : Type::UInt, target.type.bits};
  const Value result =
      (value.type.bits < type.bits ? convert(builder, value.as({type.kind, value.type.bits}), type) : value)
          .as(target.type);
  if (is_predicated_) return builder.assign(target, result);
  target = result;
}

void Instruction::all_out(size_t operand, const Values& values) {
  if (values.size() != item_count(operand))
    fault("{} has {} results, not {}", opcode_, values.size(), item_count(operand));
  for (size_t item = 0; item < values.size(); ++item) out(operand, values[item], item);
}

}  // namespace tilewright::emulator
