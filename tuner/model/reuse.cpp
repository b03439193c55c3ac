#include "tuner/model/reuse.h"

#include <set>

#include "tuner/common/keys.h"
#include "tuner/input/shape.h"

namespace tilewright::tuner {

bool has_winners(const sqlite::Connection& database, const Job& job, const DeviceFilter& takes_device) {
  const Problem& problem = job.problem;
  // Latest first, as they are dispatched.
  auto rows = database.query(R"(
      SELECT p.shape, d.model, (p.compiler, t.method, t.prefetch) = (?, ?, ?) AND p.atomics <= ?, EXISTS (
        SELECT 1 FROM intervals i JOIN variants v ON v.interval = i.id JOIN kernels k ON k.id = v.kernel
        WHERE i.tuning = t.id AND k.config LIKE '%layout=any%')
      FROM operators o JOIN problems p ON p.operator = o.id JOIN tunings t ON t.problem = p.id
        JOIN devices d ON d.id = t.device
      WHERE (o.name, o.content, p.target) = (?, ?, ?) AND t.decided_at NOTNULL ORDER BY t.decided_at DESC)",
                             job.compiler, text_of(job.method), job.prefetch_const, problem.allow_atomics,
                             problem.op.name, content_key(problem.op), problem.target.name());
  std::set<std::string> devices;
  while (rows.step()) {
    const Box box = parse_box(problem.op.sizes, rows.text(0));
    const bool is_in_force = contains(box, lowest_corner(problem.sizes)) &&
                             contains(box, highest_corner(problem.sizes)) && takes_device(rows.text(1)) &&
                             devices.emplace(rows.text(1)).second;
    if (is_in_force && rows.integer(2) != 0 && (rows.integer(3) != 0 || !job.wants_any_layout)) return true;
  }
  return false;
}

bool has_kernel_for_any_layout(const sqlite::Connection& database, const Job& job) {
  return database
      .query(R"(
      SELECT 1 FROM operators o JOIN problems p ON p.operator = o.id JOIN kernels k ON k.problem = p.id
      WHERE (o.name, p.target) = (?, ?) AND k.config LIKE '%layout=any%')",
             job.problem.op.name, job.problem.target.name())
      .step();
}

}  // namespace tilewright::tuner
