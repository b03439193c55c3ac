// The routes by which the tile of an operand over several indices can be loaded, and when each applies.
#pragma once

#include "schedules/product/flat_axis.h"
#include "schedules/product/product.h"

namespace tilewright::schedules {

// An operand in terms of the loops that its two axes merge.
struct FlatOperand {
  ir::Expr value;
  ElementType type;  // Of its tile.
  const FlatAxis& side;
  const FlatAxis& depth;
  std::vector<ir::Loop> batches;
  bool is_padded = false;  // It gives zeros in the padding of the axis that its tensor runs along.
};

// The elements of a tile's line, and so of one box of the copy engine.
int widest_line(ElementType type);

// The loop along which a read, with or without guards, has aligned runs, and their length. It may raise `multiples`.
std::optional<std::pair<ir::Loop, int>> aligned_runs(const planning::Program& program, const ir::Expr& value,
                                                     const std::vector<ir::Loop>& loops,
                                                     std::vector<int64_t>& multiples);

// Each is nothing where its route does not apply, and may raise the `multiples` of the sizes where it does.
std::optional<OperandSource> as_boxes(planning::Program& program, const FlatOperand& operand,
                                      std::vector<int64_t>& multiples);
std::optional<OperandSource> as_windows(planning::Program& program, const FlatOperand& operand,
                                        std::vector<int64_t>& multiples);
std::optional<OperandSource> as_vectors(planning::Program& program, const FlatOperand& operand,
                                        std::vector<int64_t>& multiples);
OperandSource as_elements(planning::Program& program, const FlatOperand& operand, std::vector<int64_t>& multiples);

// The operand in terms of the flat indices, with zeros in the padding of the depth.
ir::Expr flat_value(planning::Program& program, const FlatOperand& operand, const std::vector<int64_t>& multiples);

}  // namespace tilewright::schedules
