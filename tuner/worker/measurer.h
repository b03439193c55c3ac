// Carries out requests on one device, and keeps their fixtures for the next.
#pragma once

#include <memory>
#include <optional>

#include "tuner/common/stopwatch.h"
#include "tuner/measure/fixture_cache.h"
#include "tuner/worker/messages.h"

namespace tilewright::tuner {

class Measurer {
 public:
  explicit Measurer(int device) : device_(device) {}

  // These two throw: no kernel has run yet, so none is to blame.
  void open();
  Fixture& prepare(Request& request);

  // The device's errors become outcomes.
  Reply run(const Request& request, Fixture& fixture);

 private:
  Reply measure(const Request& request, Fixture& fixture);
  bool is_device_usable();

  int device_;
  std::unique_ptr<Rig> rig_;
  Subject subject_;
  plan::Signature signature_;
  std::optional<FixtureCache> fixtures_;
  std::optional<Stopwatch> since_timing_;
};

}  // namespace tilewright::tuner
