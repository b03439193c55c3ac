#include "tools/studies/recorded_points.h"

#include "compiler/load.h"
#include "tuner/database/store.h"
#include "tuner/input/shape.h"

namespace tilewright::studies {

std::vector<RecordedPoint> recorded_points(const std::string& database) {
  const auto connection = tuner::open_for_reading(database);
  auto points = connection->query(R"(
      SELECT x.id, x.shape, o.name, o.types, o.source, p.shape, p.target, p.atomics, d.processors, t.method
      FROM points x JOIN tunings t ON t.id = x.tuning JOIN devices d ON d.id = t.device
        JOIN problems p ON p.id = t.problem JOIN operators o ON o.id = p.operator)");
  std::vector<RecordedPoint> found;
  while (points.step()) {
    tuner::Times times;
    auto trials = connection->query(
        "SELECT config, p50_us FROM results WHERE point = ? AND phase = 'search' AND status = 'ok'", points.integer(0));
    while (trials.step()) times[Config::parse(trials.text(0))] = trials.real(1);
    if (times.empty()) continue;

    const ir::Operator op =
        load_operator({{database, points.text(4)}, points.text(2)}, parse_type_bindings(points.text(3)));
    const auto box = [&](int column) { return tuner::parse_box(op.sizes, points.text(column)); };
    const Target target{Target::parse(points.text(6)).capability, static_cast<int>(points.integer(8))};
    found.push_back({op.name + " " + points.text(1),
                     {op, box(5), target, points.integer(7) != 0},
                     tuner::highest_corner(box(1)),
                     tuner::named<tuner::Method>(points.text(9)).value(),
                     std::move(times)});
  }
  return found;
}

}  // namespace tilewright::studies
