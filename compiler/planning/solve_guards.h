// A sum whose guards are equations on its indices, or leave it a short window, runs over their solutions alone.
#pragma once

#include "compiler/planning/program.h"

namespace tilewright::planning {

// In a transposed convolution, `sum[u < 4](where((i - u) % 2 == 0, x[(i - u) / 2], 0) * w[u])` becomes
// `sum[t < 2](x[i / 2 - t] * w[2 * t + i % 2])`.
void solve_guards(Program& program, ir::Statements& statements, bool for_sweeps);

// A `for` that adds at linear functions of its indices, as `y[2 * i + u] += e` does, becomes a definition in which each
// element sums what reaches it. So does one that assigns a reduction to each element of a triangle.
void gather_scatters(Program& program, ir::Statements& statements);

}  // namespace tilewright::planning
