// Where the GPU's approximate instructions are exact enough.
#pragma once

#include <optional>

#include "compiler/ir/operator.h"

namespace tilewright::planning {

class Program;
struct Nest;

// Code that reads only 16-bit floats may approximate `exp`, whose error is a small rounding of its argument. Code that
// keeps only such results may approximate everything.
enum class Approximate { Nothing, Exp, All };

// A term of a `max` that another launch computes again, to subtract the maximum, must get the same bits there. Where an
// operator has such a term that could be approximated, this is what all of its launches do.
std::optional<Approximate> approximations_throughout(const ir::Operator& op);

Approximate approximations_for(const Program& program, const Nest& nest);

}  // namespace tilewright::planning
