// The passes over a tile program, in the order in which they run.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// Throws for a directive of the Funcs' schedules that `lift` would not consume, and that leaves no trace in the nest.
void check_directives(const Environment& env);

// Makes an operation of each definition in Halide's loop nest, by its structure. Throws for a nest of any other shape.
TileProgram lift(const Stmt& s, const Kernel& kernel, const Environment& env, const Symbols& symbols);

// Cuts a product of 8-bit floats into short sums, and adds each, times its scales, to the whole.
void promote_sums(TileProgram& program);

// Where the last store needs much of each row, that is found once and kept in registers.
void keep_row_values(TileProgram& program);

// A product that follows the clearing of its sums overwrites them instead.
void overwrite_cleared_sums(TileProgram& program);

// Within each loop, products of loaded tiles go first, and those of computed tiles last.
void order_operations(TileProgram& program);

// Loads that one operation is the first to need share a ring, which is acquired just before it.
void form_rings(TileProgram& program);

// These three are for Hopper, whose products run asynchronously.
// Cuts a product into pieces whose converted operands fit the registers.
void cut_converted_products(TileProgram& program);
// A product that lags behind others starts after those of the next slice.
void overlap_slices(TileProgram& program);
// Waits for each product where its registers are next touched, and releases each slot after its last reader.
void derive_waits(TileProgram& program);

// Follows a Hopper program over a few slices and tasks, and throws at the first hazard.
void verify(const TileProgram& program);

}  // namespace tilewright::tensorize
