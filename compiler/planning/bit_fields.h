// Which bit field of which word an unpacked value is, and what it makes of that field, however it is spelled.
#pragma once

#include "compiler/packing.h"
#include "compiler/planning/program.h"

namespace tilewright::planning {

struct BitField {
  ir::Expr read;  // Of the first element of the value's cell.
  int axis = -1;  // Of the tensor, along which the cells lie, if they hold several values.
  Packing packing;
  // The value is what its coding gives, times `gain`, plus `offset`.
  double gain = 1;
  double offset = 0;
  // For Packing::Table, the value as an expression of the index `code`.
  ir::Loop code;
  ir::Expr table;

  const char* fault = nullptr;  // Why there is no such field, and the cure.
};

// `value` is made of `word`, which is a read, of constants and of tables. The cells lie along one of `indices` at most.
BitField match_bit_field(Program& program, const ir::Expr& value, const ir::Expr& word,
                         const std::vector<int>& indices);

}  // namespace tilewright::planning
