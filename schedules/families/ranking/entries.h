// A ranking's terms as entries: distinct integers, or pairs of them, whose ascending order is the terms' order.
#pragma once

#include <optional>

#include "compiler/planning/bounds.h"

namespace tilewright::schedules {

struct Entry {
  ir::Expr key;
  ir::Expr index;  // Null where it is in the low bits of the key.
};

class Entries {
 public:
  Entries(const planning::Program& program, const std::vector<ir::Loop>& rows, const ir::Expr& ranked, bool may_narrow);

  // Whether a term fits 32 bits, and shares one word with its index.
  bool are_packed() const { return term_type_ == ElementType::F32 || term_type_ == ElementType::I32; }
  // With `may_narrow`, 16-bit floats in short rows share 32 bits with their indices.
  ElementType key_type() const { return short_type_ ? ElementType::I32 : ElementType::I64; }
  ElementType term_type() const { return term_type_; }  // That holds any term.
  // The term that stands for those past the end. With their indices, they come last.
  const ir::Expr& last_term() const { return last_term_; }
  // The first of the terms along `loop`.
  ir::Expr first_of(const ir::Loop& loop, const ir::Expr& term) const;

  Entry entry(const ir::Expr& term, const ir::Expr& index) const;
  // It follows every other.
  Entry padding() const;
  ir::Expr index_of(const Entry& entry) const;

 private:
  bool descends_;
  ElementType term_type_;
  std::optional<ElementType> short_type_;
  ir::Expr last_term_;
};

ir::Expr precedes(const Entry& a, const Entry& b);
Entry choose_entry(const ir::Expr& condition, const Entry& a, const Entry& b);

}  // namespace tilewright::schedules
