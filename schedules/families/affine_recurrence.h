// Recognises a `for` in which each element is an affine function of one other element of the same row.
#pragma once

#include <optional>

#include "compiler/planning/steps.h"
#include "schedules/chain/links.h"

namespace tilewright::schedules {

// Where `uses` holds, scale * x + offset; elsewhere the offset alone.
struct Affine {
  ir::Expr uses;
  ir::Expr scale;
  ir::Expr offset;
  bool adds = false;  // Otherwise the offset is 0 wherever `uses` holds.
};

// Its links in every turn. A product has no offset, which an infinite factor would turn into NaN.
Links links_of(const Affine& step, ir::Op combine);

// x, a read, may appear once in each branch of a `where`, so that no cancellation between its multiples is lost.
std::optional<Affine> as_affine(const ir::Expr& expr, const ir::Expr& x);

// In terms of the rows and of `loop`, which counts iterations whichever way they run through the target.
struct AffineRecurrence {
  std::vector<ir::Loop> rows;
  ir::Loop loop;
  ir::Op combine;
  Link link;
  bool adds;
  ir::Expr uses_source;  // False where a `where` leaves the other element out.
  ir::Expr source;       // The iteration that writes the other element; it may lie ahead, or outside the loop.
  ir::Expr source_is_written;
  ir::Expr source_before;  // That element as it was before the statement.
  bool is_scan;            // After the first iteration, the source is always the previous one.
};

// The links of a chain's recurrence, if they compose. That of the first turn applies to the algebra's neutral value.
std::optional<Links> links_of(const planning::Program& program, const planning::Recurrence& recurrence,
                              const ir::Loop& time);

std::optional<AffineRecurrence> match_affine_recurrence(const planning::Program& program,
                                                        const planning::LoopStep& step);

}  // namespace tilewright::schedules
