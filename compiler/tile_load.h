// How an operand's tile gets into shared memory.
#pragma once

#include <vector>

#include "runtime/plan/pixel_maps.h"

namespace tilewright {

struct TileLoad {
  enum Route {
    Boxes,     // Part of a tensor as it lies, by TMA where there is one.
    Windows,   // By TMA in im2col mode: a line for each pixel, across rows and images.
    Vectors,   // Threads copy aligned runs of a tensor from anywhere, by cp.async.
    Elements,  // Threads evaluate an expression, and store it.
  };

  Route route = Boxes;
  ElementType type = ElementType::F16;
  int width = 0;                        // For threads: the neighbours in a line that lie together in memory.
  bool overlaps = false;                // Other slices read the same elements again.
  std::vector<plan::PixelAxis> pixels;  // For Windows, innermost first.

  bool is_by_threads() const { return route == Vectors || route == Elements; }
};

}  // namespace tilewright
