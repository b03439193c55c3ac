// What the Funcs of all tensor-core kernels have in common. The first two arguments of each are its rows and columns.
#pragma once

#include "compiler/lowering/kernel.h"
#include "compiler/lowering/values.h"
#include "schedules/product/product.h"

namespace tilewright::schedules {

// A read of a tensor whose tile is copied. Its lines lie along `line_axis`, if that is not negative. Where `is_wanted`
// is defined and false, they lie outside the tensor, and cost no traffic.
Halide::Expr copied_element(lowering::Symbols& symbols, lowering::Values& values, const ir::Expr& read, int line_axis,
                            const Halide::Expr& is_wanted = {});

// The value, of `type`, of a Func whose tile comes from `source`.
Halide::Expr sourced_element(lowering::Symbols& symbols, lowering::Values& values, const OperandSource& source,
                             Halide::Type type);

Halide::Expr quick_exp2(const Halide::Expr& power);
Halide::Expr add_product(const Halide::Expr& sum, const Halide::Expr& row, const Halide::Expr& column);

// Deals the rows of a product's update out to warpgroups. The first loop of `depth` is that of the tensor cores, and
// the others go around them.
Halide::Stage on_warpgroups(Halide::Func& sums, const Halide::RDom& depth, int rows, int warpgroups);

}  // namespace tilewright::schedules
