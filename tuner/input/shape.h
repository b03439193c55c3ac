// Shapes as users and the database write them: `m=1..4096,k=11008`. Mistakes are UserErrors.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/problem.h"
#include "schedules/space.h"

namespace tilewright::tuner {

// A range for each of an operator's sizes.
using Box = std::vector<SizeRange>;
using SizeBindings = std::map<std::string, SizeRange>;

SizeBindings parse_shape(std::string_view text);

// Every size must be bound, and nothing else.
Box bind_sizes(const std::vector<std::string>& sizes, const SizeBindings& bindings);

// Also refuses tensors beyond the limits, and fixed sizes that the operator does not allow.
Box checked_box(const ir::Operator& op, const SizeBindings& bindings);

// Whether the operator may be called with these sizes.
bool is_legal(const ir::Operator& op, const SizePoint& point);

Box box_of(const SizePoint& point);
SizePoint lowest_corner(const Box& box);
SizePoint highest_corner(const Box& box);
bool contains(const Box& box, const SizePoint& point);

std::string shape_text(const std::vector<std::string>& sizes, const Box& box);
std::string shape_text(const std::vector<std::string>& sizes, const SizePoint& point);

}  // namespace tilewright::tuner
