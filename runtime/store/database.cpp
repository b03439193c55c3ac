#include "runtime/store/database.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/error.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/text.h"

namespace tilewright::runtime {
namespace {

[[noreturn]] void fail_as_damaged(const sqlite::Connection& connection, std::string_view cause) {
  fail(Status::Damaged, connection.name(), " is damaged: ", cause, "; restore it, or tune into a new file");
}

// Our statements are right for the format, so one that does not compile has met a damaged schema.
sqlite::Statement prepare(const sqlite::Connection& connection, std::string_view sql) {
  try {
    return {connection, sql};
  } catch (const Error& error) {
    if (error.status() != Status::InvalidArgument) throw;
    fail_as_damaged(connection, std::string_view(error.what()).substr(connection.name().size() + 2));
  }
}

// `shape` is written `m=1..128,k=64`, and does not limit a size that it leaves out.
bool covers(const std::string& shape, const std::string& size, StoredInterval::Bound bound) {
  const size_t place = concat(",", shape).find(concat(",", size, "="));
  if (place == std::string::npos) return true;
  char* end = nullptr;
  const int64_t min = std::strtoll(shape.c_str() + place + size.size() + 1, &end, 10);
  const int64_t max = std::string_view(end).starts_with("..") ? std::strtoll(end + 2, nullptr, 10) : min;
  return min <= bound.min && bound.max <= max;
}

// No checksum covers the dispatch tables, and a kernel is right only for the sizes that it was compiled for.
bool is_dispatched_within(const std::string& compiled_shape, const StoredOperator& owner, int64_t kernel) {
  for (const StoredTuning& tuning : owner.tunings) {
    for (const StoredInterval& interval : tuning.intervals) {
      if (std::ranges::count(interval.kernels, kernel) == 0) continue;
      for (size_t i = 0; i < interval.bounds.size(); ++i) {
        if (!covers(compiled_shape, owner.signature.sizes[i], interval.bounds[i])) return false;
      }
    }
  }
  return true;
}

class OperatorReader {
 public:
  explicit OperatorReader(const sqlite::Connection& connection)
      : connection_(connection),
        operator_(prepare(connection, "SELECT types, content, signature, checksum FROM operators WHERE id = ?")),
        intervals_(prepare(connection, "SELECT id, shape, tuned FROM intervals WHERE tuning = ? ORDER BY position")),
        bounds_(prepare(connection, "SELECT min, max FROM bounds WHERE interval = ? ORDER BY size")),
        variants_(prepare(connection, "SELECT kernel FROM variants WHERE interval = ? ORDER BY position")) {}

  StoredOperator read_operator(int64_t id) {
    if (!operator_.bind(id).step()) fail_as_damaged(connection_, "an operator is missing");
    StoredOperator stored{operator_.text(0), operator_.text(1), operator_.text(2)};
    if (plan::checksum({stored.signature_text}) != operator_.integer(3)) {
      fail_as_damaged(connection_, "the checksum of an operator's signature is wrong");
    }
    stored.signature = plan::parse_signature(stored.signature_text);
    return stored;
  }

  std::vector<StoredInterval> read_intervals(int64_t tuning, size_t size_count) {
    std::vector<StoredInterval> intervals;
    for (intervals_.bind(tuning); intervals_.step();) {
      StoredInterval interval{intervals_.text(1), intervals_.integer(2) != 0};
      const int64_t id = intervals_.integer(0);
      for (bounds_.bind(id); bounds_.step();) interval.bounds.push_back({bounds_.integer(0), bounds_.integer(1)});
      for (variants_.bind(id); variants_.step();) interval.kernels.push_back(variants_.integer(0));
      if (interval.bounds.size() != size_count) fail_as_damaged(connection_, "a dispatch interval is incomplete");
      intervals.push_back(std::move(interval));
    }
    return intervals;
  }

 private:
  const sqlite::Connection& connection_;
  sqlite::Statement operator_;
  sqlite::Statement intervals_;
  sqlite::Statement bounds_;
  sqlite::Statement variants_;
};

std::string revision_of(const sqlite::Connection& connection, int64_t tuning) {
  if (connection.query_integer("PRAGMA user_version") == 1) return "";
  sqlite::Statement row = prepare(connection, "SELECT revision FROM tunings WHERE id = ?");
  return row.bind(tuning).step() ? row.text(0) : "";
}

std::vector<StoredOperator> operators_named(const sqlite::Connection& connection, const std::string& name) {
  // One snapshot, whatever a tuner commits meanwhile.
  const sqlite::Transaction snapshot(connection, sqlite::Transaction::Kind::Read);
  OperatorReader reader(connection);
  sqlite::Statement rows = prepare(connection,
                                   "SELECT c.operator, c.tuning, p.shape, c.target, c.device_target, c.model "
                                   "FROM current_tunings c JOIN tunings t ON t.id = c.tuning "
                                   "JOIN problems p ON p.id = t.problem WHERE c.name = ? ORDER BY c.decided_at DESC");
  std::vector<int64_t> ids;
  std::vector<StoredOperator> operators;
  for (rows.bind(name); rows.step();) {
    const size_t index = std::ranges::find(ids, rows.integer(0)) - ids.begin();
    if (index == ids.size()) {
      ids.push_back(rows.integer(0));
      operators.push_back(reader.read_operator(ids.back()));
      operators.back().revision = revision_of(connection, rows.integer(1));
    }
    StoredOperator& stored = operators[index];
    stored.tunings.push_back({rows.text(2), rows.text(3), rows.text(4), rows.text(5),
                              reader.read_intervals(rows.integer(1), stored.signature.sizes.size())});
  }
  return operators;
}

StoredKernel checked_kernel(const sqlite::Connection& connection, const StoredOperator& owner, int64_t kernel) {
  sqlite::Statement row = prepare(connection,
                                  "SELECT config, c.checksum, plan, binary, ptx, shape, content FROM code c "
                                  "JOIN kernels k ON k.id = c.kernel JOIN problems p ON p.id = k.problem "
                                  "JOIN operators o ON o.id = p.operator WHERE c.kernel = ?");
  if (!row.bind(kernel).step()) {
    fail(Status::Damaged, connection.name(), " lacks the code of a winner of ", owner.signature.name,
         ": it is damaged, or was pruned since the operator was opened; open it again, or tune again");
  }
  const std::string plan_text = row.text(2);
  plan::Code code{row.text(3), row.text(4)};
  if (plan::kernel_checksum(owner.signature_text, plan_text, code) != row.integer(1)) {
    fail_as_damaged(connection, "the checksum of a kernel of " + owner.signature.name + " is wrong");
  }
  if (row.text(6) != owner.content || !is_dispatched_within(row.text(5), owner, kernel)) {
    fail_as_damaged(connection, "an interval of " + owner.signature.name + " has a kernel that was not made for it");
  }
  if (!plan_text.starts_with("model "))
    return {row.text(0), plan::parse_plan(plan_text, owner.signature), std::move(code)};
  StoredKernel stored{.config = row.text(0), .model = plan::parse_model(plan_text)};
  if (to_text(stored.model->signature) != owner.signature_text || plan::is_piece_name(owner.signature.name)) {
    fail_as_damaged(connection, owner.signature.name + " has a model that was not made for it");
  }
  return stored;
}

std::vector<std::string> texts_of(sqlite::Statement& rows) {
  std::vector<std::string> texts;
  while (rows.step()) texts.push_back(rows.text(0));
  return texts;
}

}  // namespace

void check_format(const sqlite::Connection& connection) {
  if (connection.query_integer("PRAGMA application_id") != kApplicationId) {
    const bool is_empty = connection.query_integer("PRAGMA page_count") == 0;
    fail(Status::Damaged, connection.name(), is_empty ? " is empty" : " is a SQLite database of another program",
         "; name one that `tilewright tune` made");
  }
  const int64_t format = connection.query_integer("PRAGMA user_version").value_or(0);
  if (format > kDatabaseFormat) {
    fail(Status::NewerFormat, connection.name(), " has the newer format ", format, ", and this Tilewright reads up to ",
         kDatabaseFormat, "; upgrade it");
  }
  if (format < 1) fail_as_damaged(connection, "it has no format number");
}

Database::Database(const std::string& path) : connection_(path, sqlite::Connection::Access::ReadOnly) {
  check_format(connection_);
}

Database::Database(const void* image, size_t bytes) : connection_(image, bytes) { check_format(connection_); }

template <typename Read>
auto Database::consistently(const Read& read) const {
  const std::scoped_lock lock(mutex_);
  while (true) {
    try {
      auto result = read();
      if (!connection_.reopen_if_changed()) return result;
    } catch (const Error&) {
      if (!connection_.reopen_if_changed()) throw;
    }
  }
}

std::vector<std::string> Database::operator_names() const {
  std::vector<std::string> names = consistently(
      [&] { return texts_of(prepare(connection_, "SELECT DISTINCT name FROM current_tunings ORDER BY name").bind()); });
  std::erase_if(names, plan::is_piece_name);
  return names;
}

std::vector<std::string> Database::stale_types(const std::string& name) const {
  constexpr const char* kQuery =
      "SELECT types FROM operators o JOIN problems p ON p.operator = o.id JOIN tunings t ON t.problem = p.id "
      "WHERE name = ?1 AND decided_at NOTNULL EXCEPT SELECT types FROM current_tunings WHERE name = ?1";
  return consistently([&] { return texts_of(prepare(connection_, kQuery).bind(name)); });
}

std::vector<StoredOperator> Database::read_operators(const std::string& name) const {
  return consistently([&] { return operators_named(connection_, name); });
}

StoredKernel Database::read_kernel(const StoredOperator& owner, int64_t kernel) const {
  return consistently([&] { return checked_kernel(connection_, owner, kernel); });
}

}  // namespace tilewright::runtime
