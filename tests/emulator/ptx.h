// Inline PTX. Each ptx_*.cpp has a table of some instructions.
#pragma once

#include <set>

#include "tests/emulator/builder.h"

namespace tilewright::emulator {

// Translates one instruction, or a block of them in braces. `operands` are $0, $1, …, and the results among them are
// replaced. Only wgmma works in place, on variables.
void translate_ptx(Builder& builder, const std::string& text, Values& operands);

// The registers that a text names: its operands, and those that it declares.
using Registers = std::map<std::string, Value>;

class Instruction {
 public:
  Instruction(Builder& builder, Registers& registers, const std::string& text, bool is_predicated);

  // Finds the instruction in the tables. It is an error if that leaves a modifier unread which could matter.
  void translate();

  const std::string& name() const { return parts_[0]; }
  bool has(const std::string& modifier);
  // The number that follows `prefix` in a modifier: 4 for "v" in ld.v4.
  std::optional<int> number_after(const std::string& prefix);
  // The modifiers that are types, in order. A pair of halves, such as f16x2, gives the type of one.
  std::vector<Type> types();
  bool is_pair() const { return parts_.back().ends_with("x2"); }

  // An operand in braces or brackets is a list of items.
  size_t operand_count() const { return operands_.size(); }
  size_t item_count(size_t operand) const { return items(operand).size(); }
  Value in(size_t operand, Type type, size_t item = 0);
  Values all_in(size_t operand, Type type, size_t first_item = 0);
  int immediate(size_t operand);
  void out(size_t operand, const Value& value, size_t item = 0);
  void all_out(size_t operand, const Values& values);

  Builder& builder;

 private:
  const std::vector<std::string>& items(size_t operand) const;
  Value value_of(const std::string& text, Type type);

  Registers& registers_;
  bool is_predicated_;
  std::string opcode_;
  std::vector<std::string> parts_;
  std::set<std::string> unread_;
  std::vector<std::vector<std::string>> operands_;
};

// By the start of the opcode; the longest match counts.
using Instructions = std::map<std::string, std::function<void(Instruction&)>>;

Instructions arithmetic_instructions();
Instructions barrier_instructions();
Instructions memory_instructions();
Instructions product_instructions();
Instructions tma_instructions();
Instructions warp_instructions();

}  // namespace tilewright::emulator
