#include "tuner/database/models.h"

#include <fmt/format.h>

#include <set>

#include "compiler/ir/signature.h"
#include "runtime/error.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/text.h"
#include "runtime/store/database.h"
#include "tuner/common/keys.h"
#include "tuner/common/version.h"

namespace tilewright::tuner {

RowId store_model(Store& store, const OperatorSource& source, const Problem& problem, const plan::Model& model) {
  validate(model);
  const std::string signature = to_text(model.signature);
  if (signature != to_text(ir::signature_of(problem.op))) {
    throw std::logic_error("the model of " + problem.op.name + " has another signature than its operator");
  }
  const std::string text = to_text(model);
  std::set<std::string> pieces;
  for (const plan::PieceCall& call : model.calls) pieces.insert(call.piece);
  const std::string config = fmt::format("calls={},cut={},pieces={}", model.calls.size(), digest(text), pieces.size());

  const RowId owner = store.add_problem(source, problem, compiler_version());
  const sqlite::Connection& connection = store.connection();
  const auto find_or_add = [&](const std::string& row, std::string_view key, const auto&... values) {
    const std::string sql = fmt::format("INSERT INTO {0} ON CONFLICT DO UPDATE SET {1} = {1} RETURNING id", row, key);
    return connection.query_integer(sql, values...).value_or(0);
  };
  sqlite::Transaction transaction(connection);
  const RowId device =
      find_or_add("devices (target, model) VALUES (?, ?)", "model", problem.target.name(), runtime::kAnyDevice);
  const RowId tuning =
      find_or_add("tunings (problem, device, method) VALUES (?, ?, ?)", "method", owner, device, kModelMethod);
  const RowId kernel = find_or_add("kernels (problem, config) VALUES (?, ?)", "config", owner, config);
  connection.execute("INSERT OR REPLACE INTO code VALUES (?, ?, ?, x'', x'')", kernel,
                     plan::kernel_checksum(signature, text, {}), sqlite::Blob{text});
  transaction.commit();
  store.set_intervals(tuning, problem.op.sizes, {{problem.sizes, {kernel}}});
  return tuning;
}

std::optional<plan::Model> read_model(const sqlite::Connection& database, RowId tuning) {
  const std::optional<RowId> kernel = database.query_integer(R"(
      SELECT kernel FROM tunings t JOIN intervals i ON i.tuning = t.id JOIN variants v ON v.interval = i.id
      WHERE t.id = ? AND t.method = ?)",
                                                             tuning, kModelMethod);
  if (!kernel) return std::nullopt;
  const std::optional<StoredCode> stored = read_code(database, *kernel);
  if (stored && stored->is_sound) return plan::parse_model(stored->code.plan_text);
  runtime::fail(runtime::Status::Damaged, database.name(),
                " is damaged: a model is not as it was written; restore the file, or tune the model again");
}

// A model's text holds the name of each of its pieces, after its length and a colon.
std::string pieces_sql(std::string_view schema) {
  return fmt::format(R"(
      SELECT m.name AS model, o.name AS piece
      FROM {0}current_tunings m CROSS JOIN {0}intervals i ON i.tuning = m.tuning
        CROSS JOIN {0}variants v ON v.interval = i.id CROSS JOIN {0}code c ON c.kernel = v.kernel CROSS JOIN {0}operators o
      WHERE m.model = '{1}' AND {2} AND instr(c.plan, CAST(':' || o.name || ' ' AS BLOB)))",
                     schema.empty() ? "" : fmt::format("{}.", schema), runtime::kAnyDevice, is_piece_sql("o.name"));
}

std::string is_piece_sql(std::string_view name) {
  std::string pattern = "*__";
  for (size_t digit = 0; digit < plan::kPieceHashDigits; ++digit) pattern += "[0-9a-f]";
  return fmt::format("{} GLOB '{}'", name, pattern);
}

}  // namespace tilewright::tuner
