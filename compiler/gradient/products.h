// Gives the matrix products of a gradient the form that tensor cores want: `outside * sum(a * b)`, where as far as
// possible one of `a` and `b` is a plain read of a parameter, and the other has all the scales and masks.
#pragma once

#include <optional>

#include "compiler/gradient/factors.h"

namespace tilewright::gradient {

// `term`, in which each `let` that only scales a parameter is written out.
ir::Expr with_parameters_exposed(const Builder& builder, const ir::Expr& term, const Context& context);

// Gives a `let` to what several adjoints would each compute again: an operand that is a formula of several elements,
// and a product with its bias. The first would also leave no product, but a sum of sums of terms.
ir::Operator with_layers_named(const ir::Operator& forward);

// A product of two computed operands would run in `f32`. Where it gives a 16-bit result, the first is rounded to that.
void round_computed_operands(ir::Operator& gradient);

struct MatrixProduct {
  ir::Expr term;
  ir::Expr outside;  // Null for 1.
};

// Nothing where the sum of `term` over `summed` is no matrix product. Takes from `masks` those that it applies.
std::optional<MatrixProduct> as_matrix_product(const Builder& builder, const ir::Expr& term, const Context& summed,
                                               std::vector<ir::Expr>& masks);

}  // namespace tilewright::gradient
