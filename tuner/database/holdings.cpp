#include "tuner/database/holdings.h"

#include <spdlog/spdlog.h>

#include "runtime/error.h"
#include "tuner/common/keys.h"
#include "tuner/database/store.h"

namespace tilewright::tuner {

void Holdings::add(const ir::Operator& op, const std::string& origin) {
  origins_[{op.name, types_text(op), content_key(op)}] = origin;
}

void Holdings::add_database(const std::string& path) {
  const auto database = open_for_reading(path);
  auto rows =
      database->query("SELECT name, types, content FROM operators WHERE id IN (SELECT operator FROM current_tunings)");
  while (rows.step()) origins_.emplace(Key{rows.text(0), rows.text(1), rows.text(2)}, path);
}

void Holdings::add_destination(const std::string& path) {
  try {
    add_database(path);
  } catch (const runtime::Error&) {  // NOLINT(bugprone-empty-catch): the writer makes the file, or says what is wrong.
  }
}

void Holdings::warn_of_stale(const std::string& path) const {
  const auto database = open_for_reading(path);
  // Latest first, so the first of each written operator is the one in force.
  auto rows = database->query(R"(
      SELECT name, types, content, o.id IN (SELECT operator FROM current_tunings), max(decided_at) AS latest
      FROM operators o JOIN problems p ON p.operator = o.id JOIN tunings t ON t.problem = p.id
      WHERE decided_at NOTNULL GROUP BY o.id ORDER BY latest DESC, content)");
  std::map<std::string, std::string> origin_in_force;
  while (rows.step()) {
    const std::string name = rows.text(0);
    const std::string types = rows.text(1);
    const std::string written = name.substr(0, name.find('.'));
    const auto known = origins_.find({name, types, rows.text(2)});
    origin_in_force.emplace(written, known == origins_.end() ? path : known->second);
    if (rows.integer(3) != 0 || known == origins_.end()) continue;
    spdlog::warn(
        "{}{} of {} is now stale, and will not run: the {} of {} is another text, and was tuned later. Tune it again "
        "from that text, or rename one to keep both",
        name, types.empty() ? "" : "<" + types + ">", known->second, written, origin_in_force.at(written));
  }
}

}  // namespace tilewright::tuner
