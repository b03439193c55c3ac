// A `for` that assigns where data says needs no order, once each iteration knows whether a later one writes its
// element. It can then share a launch with definitions, and with other such loops.
#pragma once

#include <optional>

#include "compiler/planning/steps.h"

namespace tilewright::planning {

// Whether the operator has a `for` that assigns without reading its target.
bool may_have_scatters(const ir::Operator& op);

// Marks such loops, and sends the writes that a later iteration would replace out of range. Each item looks through all
// later ones for that, so loops over more than `most_items` stay as they are.
void drop_replaced_writes(Program& program, ir::Statements& statements, int64_t most_items);

// The store of a statement that has been so rewritten.
std::optional<Store> unordered_store(const ir::Statement& statement);

// Fuses the marked loops that joined no definition with each other. False if none of `statements` gained by its mark.
bool nest_scatters(Program& program, const ir::Statements& statements, std::vector<Step>& steps);

}  // namespace tilewright::planning
