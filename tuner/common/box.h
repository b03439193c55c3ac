// Ranges of sizes, and the points in them.
#pragma once

#include <string>
#include <vector>

#include "compiler/problem.h"

namespace tilewright::tuner {

// A range for each of an operator's sizes.
using Box = std::vector<SizeRange>;

// Every size that any call may have.
Box widest_box(size_t size_count);

// Whether the operator may be called with these sizes.
bool is_legal(const ir::Operator& op, const SizePoint& point);

Box box_of(const SizePoint& point);
SizePoint lowest_corner(const Box& box);
SizePoint highest_corner(const Box& box);
bool contains(const Box& box, const SizePoint& point);

// `m=1..4096,k=11008`
std::string shape_text(const std::vector<std::string>& sizes, const Box& box);
std::string shape_text(const std::vector<std::string>& sizes, const SizePoint& point);

}  // namespace tilewright::tuner
