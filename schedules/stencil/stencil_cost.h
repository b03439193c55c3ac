// Roughly what a stencil takes, counted from its instructions.
#pragma once

#include "schedules/stencil/stencil.h"

namespace tilewright::schedules {

// Of one thread, whatever the size of its block.
struct StencilEffort {
  StencilEffort(const planning::Program& program, const TiledStencil& work, const SizePoint& point);

  double instructions = 0;
  double code = 0;    // Instructions, with each loop counted once.
  double lines = 0;   // Of the cache, that the accesses of its warp touch in all.
  double rounds = 1;  // Each waits for its loads.
  double terms = 0;   // The most that one accumulator takes.
  double registers = 0;

  double boxes = 0;  // These two are of the whole launch.
  double bytes = 0;
};

double stencil_microseconds(const Target& target, const StencilEffort& each, int threads);

// How many blocks a multiprocessor should hold, given the registers that a thread needs.
int resident_blocks(double registers, int threads);

}  // namespace tilewright::schedules
