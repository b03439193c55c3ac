#include "tuner/database/store.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sqlite3.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "compiler/ir/signature.h"
#include "runtime/error.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/text.h"
#include "runtime/store/database.h"
#include "tuner/common/keys.h"
#include "tuner/database/format.h"
#include "tuner/database/schema.h"

namespace tilewright::tuner {
namespace {

using sqlite::Blob;
using sqlite::Transaction;

int64_t now() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

// NULL in place of 0 or of nothing.
template <class Value>
std::optional<Value> if_any(const Value& value) {
  return value == Value{} ? std::nullopt : std::optional(value);
}

// For an INSERT that ends with RETURNING, and on a conflict updates, so that it always returns.
template <class... Values>
RowId upsert(const sqlite::Connection& connection, std::string_view sql, const Values&... values) {
  sqlite::Statement statement = connection.query(sql, values...);
  RowId id = 0;
  while (statement.step()) id = statement.integer(0);
  return id;
}

bool is_blank(const sqlite::Connection& connection) {
  return connection.query_integer("SELECT count(*) FROM sqlite_master") == 0 &&
         connection.query_integer("PRAGMA application_id") == 0;
}

// SQLite would open it for reading, and later give some other cause.
std::string writable(const std::string& path) {
  const auto may_write = [](const std::string& file) {
    return faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS) == 0;
  };
  const std::string folder = std::filesystem::path(path).replace_filename(".");
  if (may_write(path) || (errno == ENOENT && may_write(folder))) return path;
  runtime::fail(runtime::Status::Io, "cannot write ", path, ": ", std::strerror(errno),
                "; keep the database where you may write");
}

}  // namespace

std::unique_ptr<sqlite::Connection> open_for_reading(const std::string& path) {
  auto connection = std::make_unique<sqlite::Connection>(path, sqlite::Connection::Access::ReadOnly);
  runtime::check_format(*connection);
  add_sql_functions(*connection);
  present_as_current(*connection);
  return connection;
}

std::optional<StoredCode> read_code(const sqlite::Connection& connection, RowId kernel) {
  auto row = connection.query(R"(
      SELECT c.plan, c.binary, c.ptx, c.checksum, o.signature, k.intermediates
      FROM code c JOIN kernels k ON k.id = c.kernel
        JOIN problems p ON p.id = k.problem JOIN operators o ON o.id = p.operator WHERE c.kernel = ?)",
                              kernel);
  if (!row.step()) return std::nullopt;
  StoredCode stored{{row.text(0), {row.text(1), row.text(2)}}};
  std::istringstream numbers(row.text(5));
  for (Intermediate next; numbers >> next.tensor >> next.launch >> next.argument;) {
    std::string type;
    if (std::isalpha((numbers >> std::ws).peek()) != 0) numbers >> type;
    next.rounded_to = element_type_named(type);
    stored.code.intermediates.push_back(next);
  }
  stored.is_sound = plan::kernel_checksum(row.text(4), stored.code.plan_text, stored.code.code) == row.integer(3);
  return stored;
}

Store::Store(const std::string& path) : connection_(writable(path), sqlite::Connection::Access::Create) {
  const auto use_log = [&] {
    sqlite3_exec(connection_.handle(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
  };
  if (is_blank(connection_)) {
    use_log();  // Unlike a journal, a log that a killed writer leaves behind does not stop readers.
    Transaction transaction(connection_);
    if (is_blank(connection_)) connection_.execute_script(db::schema());
    transaction.commit();
  }
  runtime::check_format(connection_);
  // With a write-ahead log a commit waits for no disk, and survives a kill. Without one, tuning is only slower.
  use_log();
  add_sql_functions(connection_);
  migrate(connection_);
  connection_.execute_script("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8192; PRAGMA foreign_keys = ON");
}

// The last writer to leave makes it one plain file again, which can be copied or mounted read-only.
Store::~Store() {
  // While an application has it open it stays in write-ahead mode, but the file alone must still hold every result.
  sqlite3_busy_timeout(connection_.handle(), 1000);
  sqlite3_exec(connection_.handle(), "PRAGMA wal_checkpoint(TRUNCATE)", nullptr, nullptr, nullptr);
  sqlite3_busy_timeout(connection_.handle(), 0);
  sqlite3_exec(connection_.handle(), "PRAGMA journal_mode = DELETE", nullptr, nullptr, nullptr);
}

RowId Store::add_problem(const OperatorSource& source, const Problem& problem, const std::string& compiler) {
  const ir::Operator& op = problem.op;
  const std::string signature = plan::to_text(ir::signature_of(op));
  Transaction transaction(connection_);
  const RowId owner = upsert(connection_, R"(
      INSERT INTO operators (name, types, content, source, signature, checksum) VALUES (?, ?, ?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET (source, signature, checksum) = (?4, ?5, ?6) RETURNING id)",
                             op.name, types_text(op), content_key(op), source.source.text, Blob{signature},
                             plan::checksum({signature}));
  const RowId id =
      upsert(connection_, R"(
      INSERT INTO problems (operator, shape, target, atomics, compiler) VALUES (?, ?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET shape = shape RETURNING id)",
             owner, shape_text(op.sizes, problem.sizes), problem.target.name(), problem.allow_atomics, compiler);
  transaction.commit();
  return id;
}

RowId Store::add_tuning(RowId problem, const DeviceModel& device, Method method, bool prefetch,
                        const std::string& inputs) {
  Transaction transaction(connection_);
  const RowId model = upsert(connection_, R"(
      INSERT INTO devices (target, model, processors, cache_bytes, peak_gbps, peak_tflops) VALUES (?, ?, ?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET model = model RETURNING id)",
                             device.target, device.model, device.processors, device.cache_bytes,
                             if_any(device.peak_gbps), if_any(device.peak_tflops));
  const RowId id = upsert(connection_, R"(
      INSERT INTO tunings (problem, device, method, prefetch, inputs) VALUES (?, ?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET method = method RETURNING id)",
                          problem, model, text_of(method), prefetch, inputs);
  transaction.commit();
  return id;
}

RowId Store::add_point(RowId tuning, const std::string& shape, const Work& work, const std::string& precision) {
  return upsert(connection_, R"(
      INSERT INTO points (tuning, shape, bytes, flops, precision) VALUES (?, ?, ?, ?, nullif(?, ''))
      ON CONFLICT DO UPDATE SET bytes = bytes RETURNING id)",
                tuning, shape, work.bytes, work.flops, precision);
}

std::map<Config, KernelRow> Store::kernels(RowId problem) const {
  std::map<Config, KernelRow> kernels;
  auto rows =
      connection_.query("SELECT config, id, id IN (SELECT kernel FROM code) FROM kernels WHERE problem = ?", problem);
  while (rows.step()) kernels[Config::parse(rows.text(0))] = {rows.integer(1), rows.integer(2) != 0};
  return kernels;
}

RowId Store::add_kernel(RowId problem, const Config& config, const Compiled& compiled, double seconds) {
  int registers = 0;
  int spill_bytes = 0;
  int shared_bytes = 0;
  for (const plan::Launch& launch : compiled.plan.launches) {
    registers = std::max(registers, launch.registers);
    spill_bytes = std::max(spill_bytes, launch.spill_bytes);
    shared_bytes = std::max(shared_bytes, launch.shared_bytes);
  }
  std::string signature;
  for (auto row = connection_.query(
           "SELECT signature FROM operators WHERE id = (SELECT operator FROM problems WHERE id = ?)", problem);
       row.step();) {
    signature = row.text(0);
  }
  std::string intermediates;
  for (const auto& [tensor, launch, argument, rounded_to] : compiled.intermediates)
    intermediates += fmt::format("{} {} {} {} ", tensor, launch, argument, rounded_to ? name_of(*rounded_to) : "");
  const std::string plan_text = plan::to_text(compiled.plan);
  const int64_t checksum = plan::kernel_checksum(signature, plan_text, compiled.code);

  Transaction transaction(connection_);
  const RowId id = upsert(connection_, R"(
      INSERT INTO kernels (problem, config, compile_seconds, launches, registers, spill_bytes, shared_bytes,
        intermediates) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
      SET (error, compile_seconds, launches, registers, spill_bytes, shared_bytes, intermediates) =
        (NULL, ?3, ?4, ?5, ?6, ?7, ?8) RETURNING id)",
                          problem, config.text(), seconds, compiled.plan.launches.size(), if_any(registers),
                          spill_bytes, shared_bytes, if_any(intermediates));
  connection_.execute("INSERT OR IGNORE INTO code VALUES (?, ?, ?, ?, ?)", id, checksum, Blob{plan_text},
                      Blob{compiled.code.binary}, Blob{compiled.code.ptx});
  transaction.commit();
  return id;
}

RowId Store::add_failed_kernel(RowId problem, const Config& config, const std::string& error) {
  return upsert(connection_, R"(
      INSERT INTO kernels (problem, config, error) VALUES (?, ?, ?)
      ON CONFLICT DO UPDATE SET error = iif(launches IS NULL, ?3, NULL) RETURNING id)",
                problem, config.text(), error);
}

void Store::add_candidate(RowId kernel, const std::string& point, double estimate_us) {
  connection_.execute("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?)", kernel, point, estimate_us);
}

std::optional<KernelCode> Store::code(RowId kernel) {
  std::optional<StoredCode> stored = read_code(connection_, kernel);
  if (!stored) return std::nullopt;
  if (stored->is_sound) return std::move(stored->code);
  spdlog::warn("{}: kernel {} is damaged, and is compiled again", connection_.name(), kernel);
  connection_.execute("DELETE FROM code WHERE kernel = ?", kernel);
  return std::nullopt;
}

std::vector<TrialRow> Store::trials(RowId tuning) const {
  std::vector<TrialRow> trials;
  auto rows = connection_.query(R"(
      SELECT point, kernel, phase, status, message, p20_us, p50_us, p80_us, samples, finished_at
      FROM trials WHERE point IN (SELECT id FROM points WHERE tuning = ?) ORDER BY finished_at, id)",
                                tuning);
  while (rows.step()) {
    const auto phase = named<Phase>(rows.text(2));
    const auto status = named<Status>(rows.text(3));
    const Timing timing{rows.real(5), rows.real(6), rows.real(7), static_cast<int>(rows.integer(8))};
    if (!phase || !status) continue;
    trials.push_back({rows.integer(0), rows.integer(1), *phase, {*status, rows.text(4), timing}, rows.integer(9)});
  }
  return trials;
}

void Store::add_trials(std::vector<TrialRow>& trials) {
  Transaction transaction(connection_);
  const int64_t finished_at = now();
  for (TrialRow& trial : trials) {
    trial.finished_at = finished_at;
    const auto& [status, message, timing, conditions, judged] = trial.outcome;
    const auto if_timed = [timed = timing.samples > 0](double time) {
      return timed ? std::optional(time) : std::nullopt;
    };
    connection_.execute("INSERT OR IGNORE INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        trial.point, trial.kernel, finished_at, text_of(trial.phase), text_of(status), if_any(message),
                        if_timed(timing.p20), if_timed(timing.p50), if_timed(timing.p80), if_any(timing.samples),
                        if_any(conditions.core_mhz), if_any(conditions.memory_mhz), if_any(conditions.disturbance),
                        judged);
  }
  transaction.commit();
}

void Store::set_intervals(RowId tuning, const std::vector<std::string>& sizes,
                          const std::vector<IntervalRow>& intervals) {
  Transaction transaction(connection_);
  connection_.execute("DELETE FROM intervals WHERE tuning = ?", tuning);
  for (size_t position = 0; position < intervals.size(); ++position) {
    const IntervalRow& interval = intervals[position];
    connection_.execute("INSERT INTO intervals VALUES (NULL, ?, ?, ?, ?, ?, ?)", tuning, position,
                        shape_text(sizes, interval.box), interval.is_tuned, interval.point, interval.p50_us);
    const RowId id = connection_.last_insert_id();
    for (size_t size = 0; size < sizes.size(); ++size) {
      connection_.execute("INSERT INTO bounds VALUES (?, ?, ?, ?)", id, size, interval.box[size].min,
                          interval.box[size].max);
    }
    for (size_t rank = 0; rank < interval.variants.size(); ++rank) {
      connection_.execute("INSERT INTO variants SELECT ?, ?, kernel FROM code WHERE kernel = ?", id, rank,
                          interval.variants[rank]);
      if (connection_.changed_rows() == 0) {
        throw std::runtime_error(connection_.name() + " was pruned while this ran; run the command again");
      }
    }
  }
  // It must come out latest even if the clock has gone back, or a merged file came from a fast clock.
  connection_.execute(R"(
      UPDATE tunings SET decided_at = max(?, (SELECT coalesce(max(decided_at), 0) + 1 FROM tunings)), revision = (
        SELECT revision_of(source, name) FROM operators o JOIN problems p ON p.operator = o.id WHERE p.id = problem)
      WHERE id = ?)",
                      now(), tuning);
  transaction.commit();
}

std::vector<std::pair<std::string, Config>> Store::other_winners(RowId tuning) const {
  std::vector<std::pair<std::string, Config>> winners;
  auto rows = connection_.query(R"(
      SELECT x.shape, k.config FROM tunings mine JOIN problems my_problem ON my_problem.id = mine.problem
        JOIN problems p ON p.operator = my_problem.operator AND p.target = my_problem.target
        JOIN tunings t ON t.problem = p.id AND t.device = mine.device AND t.id != mine.id
        JOIN intervals i ON i.tuning = t.id JOIN points x ON x.id = i.point
        JOIN variants v ON v.interval = i.id AND v.position = 0 JOIN kernels k ON k.id = v.kernel
      WHERE mine.id = ? ORDER BY t.decided_at DESC, i.position)",
                                tuning);
  while (rows.step()) winners.emplace_back(rows.text(0), Config::parse(rows.text(1)));
  return winners;
}

}  // namespace tilewright::tuner
