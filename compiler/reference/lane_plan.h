// How to compute an expression at many values of some indices at once, one in each lane, a step at a time.
#pragma once

#include <utility>
#include <vector>

namespace tilewright::reference {

struct Step;

// Columns that are computed in order, for the lanes that need them.
struct ColumnBlock {
  std::vector<int> columns;
  int result = 0;
  std::vector<int> half_factors;  // Where the result is the term of a sum.
};

// One step's values in all lanes.
struct Column {
  enum class Kind {
    Index,       // Given by the caller.
    Uniform,     // The same in all lanes.
    Load,        // Of a given tensor, at `operands`.
    Arithmetic,  // On `operands`.
    Choice,      // Between two blocks, by an operand.
    Let,         // A read at `operands`, whose block is the definition.
    Loop,        // A short reduction, whose block is the term.
    Remembered,  // Its block computes what the step's memo lacks.
    Single,      // Computed one lane at a time.
  };

  const Step* step = nullptr;
  Kind kind = Kind::Index;
  std::vector<std::pair<int, int>> varying;  // The slots that differ between lanes, each with its column.
  std::vector<int> operands;
  std::vector<ColumnBlock> blocks;
};

struct LanePlan {
  std::vector<Column> columns;  // The indices come first. There are none where lanes would gain nothing.
  ColumnBlock body;
  bool has_costly_lanes = false;  // One lane may take any amount of work that the others do not share.

  bool is_empty() const { return columns.empty(); }
};

LanePlan plan_lanes(const Step& value, const std::vector<int>& slots,
                    const std::vector<const Step*>& half_factors = {});

}  // namespace tilewright::reference
