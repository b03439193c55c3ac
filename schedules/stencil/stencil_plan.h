// Which indices of a nest a stencil's thread spans, and the launches that follow from that.
#pragma once

#include <optional>

#include "schedules/stencil/stencil.h"

namespace tilewright::schedules {

struct StencilTiling {
  // A thread's places along each of `Stencil::places`.
  int vector = 1;
  int unroll = 1;
  int planes = 1;
  int depth = 1;     // The most taps that are unrolled.
  int channels = 1;  // Where the places are summed, a thread's results for each tap.
  int run = 1;       // Where the places are summed, the boxes of them that a thread walks.
  int threads = 0;
};

// A window joins a *tap* and a *place* in one position, as `x[place + tap - 1]` does. A convolution or a pooling has a
// result for each place, and reduces over the taps. The gradient of its weights is the reverse.
struct Stencil {
  // A row along which `length` results in turn read the same elements of one operand.
  struct Channels {
    ir::Loop row;
    int64_t length;
  };

  planning::Nest nest;
  std::vector<ir::Loop> places;    // At most three. Memory runs along the first.
  std::vector<ir::Loop> taps;      // Outermost first; only where the places are summed.
  std::vector<Channels> channels;  // Likewise. Those that share the windows come first.

  bool sums_places() const { return !taps.empty(); }
};

// Nothing where no window slides.
std::optional<Stencil> match_stencil(planning::Program& program, const planning::Nest& nest);

// The values of `StencilTiling::channels`. Each spans the first rows whole, and a divisor of the next.
std::vector<int> channel_spans(const Stencil& stencil);

struct StencilLaunches {
  std::vector<planning::Nest> before;  // Turn small tensors, so that memory runs along the first place in them too.
  TiledStencil work;
  std::optional<planning::Nest> after;  // Adds up the threads' sums of places.
};

StencilLaunches launches_of(planning::Program& program, const Stencil& stencil, const StencilTiling& tiling);

}  // namespace tilewright::schedules
