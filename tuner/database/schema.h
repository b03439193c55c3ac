// Format 2 of the database. docs/database.md explains it, and format.cpp lists what earlier formats lack.
//
// Ids mean something in one file only; rows are identified across files by their UNIQUE columns.
// Times are microseconds since 1970. Shapes are written `m=1..128,k=64`, in the order of the signature's sizes.
#pragma once

#include <string>

namespace tilewright::db {

inline constexpr const char* kTables = R"sql(
PRAGMA application_id = 0x54574442;  -- "TWDB"
PRAGMA user_version = 2;

CREATE TABLE operators (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  types TEXT NOT NULL,                 -- Every type parameter, in the order of declaration: `T=f16,W=i8`.
  content TEXT NOT NULL,               -- A digest of the checked operator: comments and layout do not count.
  source TEXT NOT NULL DEFAULT '',     -- Empty in an export.
  signature BLOB NOT NULL,
  checksum INTEGER NOT NULL,           -- Of the signature.
  UNIQUE (name, types, content)
);

CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  target TEXT NOT NULL,                -- What the device is: `sm_90a`, `host`.
  model TEXT NOT NULL,
  processors INTEGER,
  cache_bytes INTEGER,
  peak_gbps REAL,
  peak_tflops REAL,                    -- Dense, in 16-bit floats on tensor cores.
  UNIQUE (target, model)
);

-- What is compiled.
CREATE TABLE problems (
  id INTEGER PRIMARY KEY,
  operator INTEGER NOT NULL REFERENCES operators,
  shape TEXT NOT NULL,
  target TEXT NOT NULL,                -- What the code is compiled for.
  atomics INTEGER NOT NULL DEFAULT 0,
  compiler TEXT NOT NULL,
  UNIQUE (operator, shape, target, atomics, compiler)
);

CREATE TABLE kernels (
  id INTEGER PRIMARY KEY,
  problem INTEGER NOT NULL REFERENCES problems,
  config TEXT NOT NULL,
  error TEXT,                          -- Why it did not compile.
  compile_seconds REAL,
  launches INTEGER,
  registers INTEGER,                   -- These three are the largest of any launch.
  spill_bytes INTEGER,
  shared_bytes INTEGER,
  intermediates TEXT,                  -- For the check, each `let` that it stores: a tensor, a launch, an argument.
  UNIQUE (problem, config)
);

-- A kernel has no row here if it did not compile or was pruned.
CREATE TABLE code (
  kernel INTEGER PRIMARY KEY REFERENCES kernels,
  checksum INTEGER NOT NULL,           -- Of the next three.
  plan BLOB NOT NULL,                  -- Or a model's list of calls, with no binary or PTX.
  binary BLOB NOT NULL,
  ptx BLOB NOT NULL
);

-- Kernels that were compiled to be measured on another machine.
CREATE TABLE candidates (
  kernel INTEGER NOT NULL REFERENCES kernels,
  point TEXT NOT NULL,                 -- Where to time it; empty for the problem's variant without preconditions.
  estimate_us REAL NOT NULL,
  PRIMARY KEY (kernel, point)
) WITHOUT ROWID;

-- A problem, measured in one way on one model of device.
CREATE TABLE tunings (
  id INTEGER PRIMARY KEY,
  problem INTEGER NOT NULL REFERENCES problems,
  device INTEGER NOT NULL REFERENCES devices,
  method TEXT NOT NULL,                -- graph, events or wall; `pieces` for a model, whose device is `any`
  prefetch INTEGER NOT NULL DEFAULT 0,
  inputs TEXT NOT NULL DEFAULT '',     -- A digest of the user's inputs; empty for random ones.
  decided_at INTEGER,                  -- When its intervals were written. The latest tuning is dispatched first.
  revision TEXT,                       -- A digest of the operator's text as last decided, the same for all its types
                                       -- and its gradient; NULL if unknown.
  UNIQUE (problem, device, method, prefetch, inputs)
);

CREATE TABLE points (
  id INTEGER PRIMARY KEY,
  tuning INTEGER NOT NULL REFERENCES tunings,
  shape TEXT NOT NULL,
  bytes REAL,                          -- The least that a call must move,
  flops REAL,                          -- and compute,
  precision TEXT,                      -- in `tf32`, `f32` or `f64`; NULL for narrower numbers.
  UNIQUE (tuning, shape)
);

CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  point INTEGER NOT NULL REFERENCES points,
  kernel INTEGER NOT NULL REFERENCES kernels,
  finished_at INTEGER NOT NULL,
  phase TEXT NOT NULL,                 -- search, final (timed in turns with its rivals) or check (not timed)
  status TEXT NOT NULL,                -- ok, unchecked, inapplicable, wrong, fault or timeout
  message TEXT,
  p20_us REAL,
  p50_us REAL,
  p80_us REAL,
  samples INTEGER,
  core_mhz INTEGER,
  memory_mhz INTEGER,
  disturbance TEXT,                    -- Why the device was not at its best: throttled, or busy with other work.
  judged INTEGER,                      -- The elements that the check could have told from wrong ones.
  UNIQUE (point, kernel, finished_at)
);

-- A tuning's dispatch table: boxes of sizes. A call takes the first that holds it, by `position`.
CREATE TABLE intervals (
  id INTEGER PRIMARY KEY,
  tuning INTEGER NOT NULL REFERENCES tunings,
  position INTEGER NOT NULL,
  shape TEXT NOT NULL,                 -- Its bounds, for people.
  tuned INTEGER NOT NULL DEFAULT 1,    -- 0 beyond the tuned range: only for applications that opt in.
  point INTEGER REFERENCES points,     -- Where the winner took `p50_us`.
  p50_us REAL,
  UNIQUE (tuning, position)
);

-- A row for each of the signature's sizes, numbered from 0. Both ends are included.
CREATE TABLE bounds (
  interval INTEGER NOT NULL REFERENCES intervals ON DELETE CASCADE,
  size INTEGER NOT NULL,
  min INTEGER NOT NULL,
  max INTEGER NOT NULL,
  PRIMARY KEY (interval, size)
) WITHOUT ROWID;

-- A call runs the first variant whose preconditions hold. Position 0 is the winner.
CREATE TABLE variants (
  interval INTEGER NOT NULL REFERENCES intervals ON DELETE CASCADE,
  position INTEGER NOT NULL,
  kernel INTEGER NOT NULL REFERENCES kernels,
  PRIMARY KEY (interval, position)
) WITHOUT ROWID;
)sql";

struct View {
  const char* name;
  const char* select;
};

inline constexpr View kViews[] = {
    // The tunings in force: the latest for each shape and device, of the text that the operator had when last tuned.
    {"current_tunings", R"sql(
SELECT t.id AS tuning, o.id AS operator, o.name, o.types, p.target, d.target AS device_target, d.model, t.decided_at
FROM operators o JOIN problems p ON p.operator = o.id JOIN tunings t ON t.problem = p.id
  JOIN devices d ON d.id = t.device
WHERE t.decided_at IS NOT NULL AND +o.id IN (SELECT (
  SELECT o2.id FROM operators o2 JOIN problems p2 ON p2.operator = o2.id JOIN tunings t2 ON t2.problem = p2.id
  WHERE o2.name = o1.name AND o2.types = o1.types ORDER BY t2.decided_at DESC, o2.content LIMIT 1)
  FROM (SELECT DISTINCT name, types FROM operators) o1)
AND +o.id IN (SELECT operator FROM (
  SELECT p3.operator, t3.revision, first_value(t3.revision) OVER (
    PARTITION BY substr(o3.name, 1, instr(o3.name || '.', '.') - 1) ORDER BY t3.decided_at DESC, o3.content) AS latest
  FROM operators o3 JOIN problems p3 ON p3.operator = o3.id JOIN tunings t3 ON t3.problem = p3.id
  WHERE t3.decided_at NOTNULL) WHERE coalesce(revision = latest, 1))
AND NOT EXISTS (
  SELECT 1 FROM problems p2 CROSS JOIN tunings t2 ON t2.problem = p2.id AND t2.device = t.device
  WHERE p2.operator = p.operator AND p2.shape = p.shape AND p2.target = p.target AND t2.decided_at > t.decided_at))sql"},

    {"winners", R"sql(
SELECT c.name AS operator, c.types, c.target, c.model AS device, i.shape, k.config, i.p50_us, x.shape AS timed_at,
  t.method, x.bytes / i.p50_us / 1e3 AS gbps, x.flops / i.p50_us / 1e6 AS tflops, k.registers, k.shared_bytes,
  p.compiler, t.decided_at, t.id AS tuning, i.position, i.id AS interval, k.id AS kernel
FROM current_tunings c JOIN tunings t ON t.id = c.tuning JOIN problems p ON p.id = t.problem
  JOIN intervals i ON i.tuning = t.id AND i.tuned JOIN variants v ON v.interval = i.id AND v.position = 0
  JOIN kernels k ON k.id = v.kernel LEFT JOIN points x ON x.id = i.point)sql"},

    {"results", R"sql(
SELECT o.name AS operator, o.types, p.target, d.model AS device, x.shape, k.config, r.phase, r.status, t.method,
  r.p20_us, r.p50_us, r.p80_us, r.samples, x.bytes / r.p50_us / 1e3 AS gbps, x.flops / r.p50_us / 1e6 AS tflops,
  k.registers, k.spill_bytes, k.shared_bytes, r.core_mhz, r.memory_mhz, r.disturbance, r.message, p.compiler,
  r.finished_at, t.id AS tuning, x.id AS point, k.id AS kernel, r.judged
FROM trials r JOIN points x ON x.id = r.point JOIN kernels k ON k.id = r.kernel JOIN tunings t ON t.id = x.tuning
  JOIN devices d ON d.id = t.device JOIN problems p ON p.id = t.problem JOIN operators o ON o.id = p.operator)sql"},
};

// The script that makes an empty database.
inline std::string schema() {
  std::string script = kTables;
  for (const auto& [name, select] : kViews) script += std::string("CREATE VIEW ") + name + " AS " + select + ";";
  return script;
}

}  // namespace tilewright::db
