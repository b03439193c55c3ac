// What the families for scatters share.
#pragma once

#include "compiler/planning/steps.h"
#include "schedules/families/family.h"
#include "schedules/families/keyed_sum.h"

namespace tilewright::schedules {

// The statement with its ordered loops flattened into items, and its data-dependent axes into a key.
struct Scatter {
  planning::LoopStep step;
  bool is_last_write = false;  // It assigns, and `sum.term` is the value.
  KeyedSum sum;
  std::vector<bool> is_key_axis;
  std::vector<ir::Expr> key_shape;
  std::vector<ir::Expr> indices;  // In terms of the item and the columns.
};

// With `keys_by_column`, a loop is a column even where the key depends on it, as `i` is in `t[i, at[i, j]]`.
std::optional<Scatter> match_scatter(planning::Program& program, const planning::LoopStep& step,
                                     bool keys_by_column = false);

Launch add_to_target(planning::Program& program, const Scatter& scatter, const GroupTotal& total);

// A temporary with each part's sums, by part, group and the columns.
int add_partials(planning::Program& program, const KeyedSum& sum, int parts);
Launch add_up_parts(planning::Program& program, const Scatter& scatter, int partials);
// A loop over one part's items, and what stands for the item in it. The last turn may pass the last item.
std::pair<ir::Loop, std::map<int, ir::Expr>> items_of_part(planning::Program& program, const KeyedSum& sum,
                                                           const ir::Loop& part);
// Why so many parts are too many, if the partial sums may have `share` as many elements as the terms.
const char* objection_to_parts(const planning::Program& program, const KeyedSum& sum, int parts, double share);

void add_masked(const planning::Program& program, const planning::LoopStep& step, Families& families);
void add_shared_scatter(const planning::Program& program, const planning::LoopStep& step, Families& families);

}  // namespace tilewright::schedules
