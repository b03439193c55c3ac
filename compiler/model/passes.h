// Rewrites of a whole model, before it is cut. Each takes linear time, and decides by a statement's neighbours alone.
// One that moves a value leaves its old name as a view of the new, for `write_out_free_values` to remove.
#pragma once

#include "compiler/model/draft.h"

namespace tilewright::model {

// A reduction that one statement uses twice, as a function's argument may be, gets a let: a piece's text shares
// nothing.
void name_shared_reductions(Draft& draft);

// Substitutes views, formulas of indices such as masks, and whatever is much larger than its sources, into their
// readers. Each other let gets the narrowest type that holds it exactly, and unread ones go.
void write_out_free_values(Draft& draft);

// What a product with 16-bit weights would round is stored rounded. So is a product's result that its one reader first
// takes to 16 bits, with the scales, shifts and activations on the way.
void round_operands(Draft& draft);
void round_results(Draft& draft);

// Products of one operand with several small weights, as q, k and v are, become one with the weights joined.
void join_siblings(Draft& draft);

// A value of which one row alone is read, as a last token's or a first one's is, is computed for that row alone, and so
// is whatever leads only to it.
void drop_unread_rows(Draft& draft);

// The halves of a product that one definition reads, as in a gated projection, become two products.
void split_cropped_products(Draft& draft);

// Where a product has few rows, what stores its heads, turned or not, gets the product's own loops, and so joins its
// launch. Columns that are read in pairs, as RoPE reads them, come from two products.
void store_heads_from_products(Draft& draft);

// A factor for each of a few rows, as an RMS norm has, moves out of the products that read them, and takes its
// reductions along. The rest of the norm is then pointwise.
void move_row_factors(Draft& draft);

// A chain of scales and shifts by constants, as a batch norm is, becomes one scale and one shift.
void fold_affine_chains(Draft& draft);

// Orders the axes of values: channels last around convolutions, whose filters follow; and next to each other where a
// reader takes two as one.
void choose_layouts(Draft& draft);

// Where a group copies a value of its own to a result, the other groups read that, and the value is stored only once.
void read_from_results(Draft& draft, const std::vector<std::vector<int>>& groups);

}  // namespace tilewright::model
