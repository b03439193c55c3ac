#include "compiler/tensorize/wide_layout.h"

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

WideLayout::WideLayout(const TileProgram& program) : fragments_(program.fragments()) {
  bool rows_lie_across = true;
  bool columns_lie_across = true;
  int width = 0;
  for_each_operation<Mma>(program.body, [&](const Mma& mma) {
    for (const Mma::Product& product : mma.products) {
      rows_lie_across = rows_lie_across && !product.rows.is_depth_major;
      columns_lie_across = columns_lie_across && !product.columns.is_depth_major;
      width = program.registers.at(product.sums).columns;
    }
  });
  const bool uses_fma = program.engine() == Engine::Fma;
  const ThreadTile tile = thread_tile(fragments_, width, uses_fma, rows_lie_across && !columns_lie_across);
  fold_ = tile.fold;
  const Expr lane = lane_number();
  const Expr warp = variable(kWarpNumber);
  rows = {tile.rows, 1, 8, quotient(warp, fold_) * (8 * tile.rows), quotient(lane, 4)};
  columns = {tile.columns, 2, 4, remainder(warp, fold_) * (4 * tile.columns), remainder(lane, 4)};
  if (!uses_fma) return;
  // Shared memory serves a load of 16 bytes in two cycles instead of four where lanes that differ only in their lowest
  // bit, or only in the next, read the same address. So one of those bits picks rows, and the other columns.
  rows.own = remainder(quotient(lane, 2), 8);
  columns.own = remainder(lane, 2) + quotient(lane, 16) * 2;
  if (rows_lie_across) rows.run = std::min(tile.rows, 4);
  if (columns_lie_across) columns.run = 4;
}

Expr WideLayout::row(const Expr& fragment, const Expr& lower, const Expr& eight) const {
  return rows.first() + rows.distance<Expr>((eight / (columns.count / 2) * fragments_ + fragment) * 2 + lower);
}

Expr WideLayout::column(const Expr& eight) const {
  return columns.first() + columns.distance<Expr>(eight % (columns.count / 2) * 2);
}

int WideLayout::register_of(int row, int column) const {
  const int eight = row / 2 / fragments_ * (columns.count / 2) + column / 2;
  return row / 2 % fragments_ * (2 * columns.count * fold_) + eight * 4 + row % 2 * 2 + column % 2;
}

}  // namespace tilewright::tensorize
