#pragma once

#include "schedules/families/family.h"

namespace tilewright::schedules {

void add_staged_gather(const planning::Program& program, const planning::Nest& nest, Families& families);

}  // namespace tilewright::schedules
