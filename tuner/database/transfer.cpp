#include "tuner/database/transfer.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <filesystem>

#include "compiler/error.h"
#include "runtime/error.h"
#include "tuner/database/format.h"
#include "tuner/database/models.h"
#include "tuner/database/store.h"
#include "tuner/input/files.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSideFiles[] = {"-wal", "-shm", "-journal"};

// The rows of `source` to copy, as views with the tables' own columns.
constexpr const char* kEverything = R"sql(
CREATE TEMP VIEW their_tunings AS SELECT * FROM source_tunings;
CREATE TEMP VIEW their_kernels AS SELECT * FROM source_kernels;
CREATE TEMP VIEW their_problems AS SELECT * FROM source.problems;
CREATE TEMP VIEW their_operators AS SELECT * FROM source.operators;
CREATE TEMP VIEW their_points AS SELECT * FROM source_points;
CREATE TEMP VIEW their_trials AS SELECT * FROM source_trials;
CREATE TEMP VIEW their_candidates AS SELECT * FROM source.candidates;
)sql";

// `{}` selects the tunings that ship.
constexpr const char* kWinnersOnly = R"sql(
CREATE TEMP VIEW their_tunings AS SELECT * FROM source_tunings WHERE id IN ({});
CREATE TEMP VIEW their_kernels AS SELECT * FROM source_kernels WHERE id IN (
  SELECT kernel FROM source.variants v JOIN source.intervals i ON i.id = v.interval
  WHERE i.tuning IN (SELECT id FROM their_tunings));
CREATE TEMP VIEW their_problems AS SELECT * FROM source.problems WHERE id IN (SELECT problem FROM their_kernels);
CREATE TEMP VIEW their_operators AS SELECT id, name, types, content, '' AS source, signature, checksum
  FROM source.operators WHERE id IN (SELECT operator FROM their_problems);
CREATE TEMP VIEW their_points AS SELECT * FROM source_points WHERE id IN (SELECT point FROM source.intervals);
CREATE TEMP VIEW their_trials AS SELECT * FROM source_trials WHERE 0;
CREATE TEMP VIEW their_candidates AS SELECT * FROM source.candidates WHERE 0;
)sql";

// Each `*_ids` table maps their ids to ours. Every conflict is settled by a rule that treats both sides alike.
constexpr const char* kCopy = R"sql(
CREATE TEMP TABLE operator_ids (theirs INTEGER PRIMARY KEY, ours);
CREATE TEMP TABLE device_ids (theirs INTEGER PRIMARY KEY, ours);
CREATE TEMP TABLE problem_ids (theirs INTEGER PRIMARY KEY, ours);
CREATE TEMP TABLE kernel_ids (theirs INTEGER PRIMARY KEY, ours);
CREATE TEMP TABLE tuning_ids (theirs INTEGER PRIMARY KEY, ours, newer_decision, their_revision);
CREATE TEMP TABLE point_ids (theirs INTEGER PRIMARY KEY, ours);
CREATE TEMP TABLE interval_ids (theirs INTEGER PRIMARY KEY, ours);

INSERT INTO main.operators SELECT NULL, name, types, content, source, signature, checksum FROM their_operators WHERE 1
  ON CONFLICT DO UPDATE SET source = max(source, excluded.source);
INSERT INTO operator_ids SELECT s.id, m.id FROM their_operators s JOIN main.operators m USING (name, types, content);

INSERT INTO main.devices SELECT NULL, target, model, processors, cache_bytes, peak_gbps, peak_tflops
  FROM source.devices WHERE id IN (SELECT device FROM their_tunings)
  ON CONFLICT DO UPDATE SET processors = max(processors, excluded.processors),
    cache_bytes = max(cache_bytes, excluded.cache_bytes), peak_gbps = max(peak_gbps, excluded.peak_gbps),
    peak_tflops = max(peak_tflops, excluded.peak_tflops);
INSERT INTO device_ids SELECT s.id, m.id FROM source.devices s JOIN main.devices m USING (target, model);

INSERT OR IGNORE INTO main.problems SELECT NULL, o.ours, shape, target, atomics, compiler
  FROM their_problems JOIN operator_ids o ON o.theirs = operator;
INSERT INTO problem_ids SELECT s.id, m.id FROM their_problems s JOIN operator_ids o ON o.theirs = s.operator
  JOIN main.problems m
  ON (m.operator, m.shape, m.target, m.atomics, m.compiler) = (o.ours, s.shape, s.target, s.atomics, s.compiler);

INSERT INTO main.kernels SELECT NULL, p.ours, config, error, compile_seconds, launches, registers, spill_bytes,
    shared_bytes, intermediates FROM their_kernels JOIN problem_ids p ON p.theirs = problem WHERE 1
  ON CONFLICT DO UPDATE SET (error, compile_seconds, launches, registers, spill_bytes, shared_bytes, intermediates) = (
    excluded.error, excluded.compile_seconds, excluded.launches, excluded.registers, excluded.spill_bytes,
    excluded.shared_bytes, excluded.intermediates)
  WHERE (coalesce(excluded.error, ''), excluded.compile_seconds) < (coalesce(error, ''), compile_seconds);
INSERT INTO kernel_ids SELECT s.id, m.id FROM their_kernels s JOIN problem_ids p ON p.theirs = s.problem
  JOIN main.kernels m ON (m.problem, m.config) = (p.ours, s.config);

INSERT INTO main.code SELECT k.ours, checksum, plan, binary, ptx FROM kernel_ids k JOIN source.code ON kernel = k.theirs
  WHERE 1 ON CONFLICT DO UPDATE SET (checksum, plan, binary, ptx) =
    (excluded.checksum, excluded.plan, excluded.binary, excluded.ptx) WHERE excluded.checksum < checksum;
INSERT INTO main.candidates SELECT k.ours, point, estimate_us FROM their_candidates JOIN kernel_ids k
  ON k.theirs = kernel WHERE 1 ON CONFLICT DO UPDATE SET estimate_us = min(estimate_us, excluded.estimate_us);

INSERT OR IGNORE INTO main.tunings SELECT NULL, p.ours, d.ours, method, prefetch, inputs, NULL, NULL
  FROM their_tunings JOIN problem_ids p ON p.theirs = problem JOIN device_ids d ON d.theirs = device;
INSERT INTO tuning_ids SELECT s.id, m.id, iif(s.decided_at > coalesce(m.decided_at, 0), s.decided_at, NULL), s.revision
  FROM their_tunings s JOIN problem_ids p ON p.theirs = s.problem JOIN device_ids d ON d.theirs = s.device
  JOIN main.tunings m
  ON (m.problem, m.device, m.method, m.prefetch, m.inputs) = (p.ours, d.ours, s.method, s.prefetch, s.inputs);

INSERT OR IGNORE INTO main.points SELECT NULL, t.ours, shape, bytes, flops, precision
  FROM their_points JOIN tuning_ids t ON t.theirs = tuning;
INSERT INTO point_ids SELECT s.id, m.id FROM their_points s JOIN tuning_ids t ON t.theirs = s.tuning
  JOIN main.points m ON (m.tuning, m.shape) = (t.ours, s.shape);
INSERT OR IGNORE INTO main.trials SELECT NULL, x.ours, k.ours, finished_at, phase, status, message, p20_us, p50_us,
    p80_us, samples, core_mhz, memory_mhz, disturbance, judged
  FROM their_trials JOIN point_ids x ON x.theirs = point JOIN kernel_ids k ON k.theirs = kernel;

-- Of two dispatch tables for one tuning, the later stays.
DELETE FROM tuning_ids WHERE newer_decision IS NULL;
DELETE FROM main.intervals WHERE tuning IN (SELECT ours FROM tuning_ids);
UPDATE main.tunings SET decided_at = newer_decision, revision = their_revision FROM tuning_ids WHERE ours = id;
INSERT INTO main.intervals SELECT NULL, t.ours, position, shape, tuned, x.ours, p50_us
  FROM source.intervals JOIN tuning_ids t ON t.theirs = tuning LEFT JOIN point_ids x ON x.theirs = point;
INSERT INTO interval_ids SELECT s.id, m.id FROM source.intervals s JOIN tuning_ids t ON t.theirs = s.tuning
  JOIN main.intervals m ON (m.tuning, m.position) = (t.ours, s.position);
INSERT INTO main.bounds SELECT i.ours, size, min, max FROM source.bounds JOIN interval_ids i ON i.theirs = interval;
INSERT INTO main.variants SELECT i.ours, position, k.ours
  FROM source.variants JOIN interval_ids i ON i.theirs = interval JOIN kernel_ids k ON k.theirs = kernel;
)sql";

// Copied, it would be shipped, or keep a sound copy out. `kernels` selects their ids.
void refuse_damaged_code(const sqlite::Connection& source, std::string_view kernels) {
  for (auto row = source.query(kernels); row.step();) {
    if (const auto stored = read_code(source, row.integer(0)); stored && stored->is_sound) continue;
    runtime::fail(runtime::Status::Damaged, source.name(), " is damaged: the code of kernel ", row.integer(0),
                  " is not as it was written; restore the file, or `db prune` it and run the same `tune` again");
  }
}

// On a connection of its own, which takes the attachment and the temporary tables away with it.
void copy(const sqlite::Connection& source, const std::string& destination, const std::string& selection) {
  Store store(destination);
  const sqlite::Connection& connection = store.connection();
  connection.execute("ATTACH ? AS source", source.uri());
  try {
    sqlite::Transaction transaction(connection);
    for (const char* table : {"kernels", "tunings", "points", "trials"}) {
      connection.execute(
          fmt::format("CREATE TEMP VIEW source_{} AS {}", table, current_rows(connection, "source", table)));
    }
    connection.execute_script(selection);
    connection.execute_script(kCopy);
    transaction.commit();
  } catch (const std::exception&) {
    connection.execute("DETACH source");
    throw;
  }
  connection.execute("DETACH source");
}

}  // namespace

void merge(const std::string& source, const std::string& destination) {
  std::error_code ignored;
  if (fs::equivalent(source, destination, ignored)) return;
  const auto theirs = open_for_reading(source);
  refuse_damaged_code(*theirs, "SELECT kernel FROM code");
  copy(*theirs, destination, kEverything);
}

void export_winners(const std::string& source, const std::string& destination) {
  refuse_overwriting(destination, source);
  if (fs::exists(destination) && (!fs::is_regular_file(destination) || fs::file_size(destination) > 0) &&
      open_for_reading(destination)->query_integer("SELECT 1 FROM trials UNION ALL SELECT 1 FROM candidates")) {
    throw UserError(
        fmt::format("{} holds trials or candidates, which an export would replace; name another file", destination));
  }
  const auto theirs = open_for_reading(source);
  if (!theirs->query_integer("SELECT 1 FROM current_tunings")) spdlog::warn("{} holds no winner yet", source);
  refuse_damaged_code(*theirs, R"(
      SELECT DISTINCT kernel FROM variants v JOIN intervals i ON i.id = v.interval
      WHERE i.tuning IN (SELECT tuning FROM current_tunings))");
  const std::string shipped =
      fmt::format("SELECT tuning FROM source.current_tunings WHERE NOT {} OR name IN (SELECT piece FROM ({}))",
                  is_piece_sql("name"), pieces_sql("source"));
  // Renaming would replace a link, not the file that it names.
  const std::string file = fs::is_symlink(destination) ? fs::weakly_canonical(destination).string() : destination;
  const std::string temporary = fmt::format("{}.{}.tmp", file, getpid());
  try {
    copy(*theirs, temporary, fmt::format(kWinnersOnly, shipped));
    // Closing tries this too, but cannot report a full disk, and the log does not follow the file to its new name.
    sqlite::Connection(temporary, sqlite::Connection::Access::ReadWrite).execute("PRAGMA journal_mode = DELETE");
    // SQLite would apply the log of an earlier file of this name to the new one.
    for (const char* suffix : kSideFiles) fs::remove(file + suffix);
    fs::rename(temporary, file);
  } catch (const std::exception&) {
    std::error_code ignored;
    for (const char* suffix : kSideFiles) fs::remove(temporary + suffix, ignored);
    fs::remove(temporary, ignored);
    throw;
  }
}

int64_t prune(const std::string& path) {
  open_for_reading(path);
  const Store store(path);
  const sqlite::Connection& connection = store.connection();
  sqlite::Transaction transaction(connection);
  connection.execute("DELETE FROM code WHERE kernel NOT IN (SELECT kernel FROM variants)");
  const int64_t dropped = connection.changed_rows();
  connection.execute("DELETE FROM candidates");
  transaction.commit();
  connection.execute("VACUUM");
  return dropped;
}

}  // namespace tilewright::tuner
