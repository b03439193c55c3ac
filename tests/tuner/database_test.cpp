#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sqlite3.h>
#include <unistd.h>

#include "compiler/error.h"
#include "runtime/error.h"
#include "tests/tuner/support/children.h"
#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"
#include "tuner/database/listings.h"
#include "tuner/database/transfer.h"
#include "tuner/precompile.h"
#include "tuner/report/report.h"

namespace tilewright::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

// Everything in the file, without its ids.
std::vector<std::string> contents(const std::string& db) {
  std::vector<std::string> all;
  for (const char* sql :
       {"SELECT operator, device, shape, config, phase, status, method, p50_us, finished_at FROM results",
        "SELECT operator, device, shape, config, p50_us, timed_at, decided_at FROM winners",
        "SELECT p.shape, config, error, compile_seconds, checksum FROM kernels k JOIN problems p ON p.id = problem "
        "LEFT JOIN code ON kernel = k.id",
        "SELECT i.shape, i.position, tuned, v.position, config, min, max FROM intervals i JOIN bounds b ON b.interval "
        "= i.id "
        "JOIN variants v ON v.interval = i.id JOIN kernels k ON k.id = kernel"}) {
    std::ranges::copy(rows(db, sql), std::back_inserter(all));
  }
  std::ranges::sort(all);
  return all;
}

class Database : public testing::Test {
 protected:
  std::string tuned(const std::string& name, const std::string& shape, int candidates = 3) {
    Script script = good_script(candidates);
    script.candidates.push_back(behaving(kGood, "broken=1"));
    tune_script(folder / name, script, {scripted_job(shape)});
    return folder / name;
  }

  Scratch folder;
};

TEST_F(Database, MergesAlikeInAnyOrderAndAnyNumberOfTimes) {
  std::vector<std::string> parts = {tuned("a", "n=1..9", 2), tuned("b", "n=1..9", 4), tuned("c", "n=77")};
  std::vector<std::string> expected;
  int number = 0;
  do {
    const std::string merged = folder / std::to_string(++number);
    for (const std::string& part : parts) tuner::merge(part, merged);
    for (const std::string& again : {parts[0], merged}) tuner::merge(again, merged);
    if (expected.empty()) expected = contents(merged);
    EXPECT_EQ(contents(merged), expected);
    EXPECT_EQ(count(merged, "trials"),
              count(parts[0], "trials") + count(parts[1], "trials") + count(parts[2], "trials"));
    EXPECT_THAT(rows(merged, "PRAGMA foreign_key_check"), ElementsAre());
  } while (std::ranges::next_permutation(parts).found);
  const std::string latest = "SELECT shape, config, decided_at FROM winners WHERE shape != 'n=77' ORDER BY position";
  EXPECT_EQ(rows(folder / "1", latest), rows(folder / "b", latest));
}

TEST_F(Database, ExportsWinnersAlone) {
  const std::string db = tuned("a", "n=10", 5);
  tuner::export_winners(db, folder / "ship");
  const std::string winners = "SELECT shape, config, p50_us, gbps FROM winners";
  EXPECT_EQ(rows(folder / "ship", winners), rows(db, winners));
  EXPECT_EQ(count(folder / "ship", "code"), count(db, "(SELECT DISTINCT kernel FROM variants)"));
  EXPECT_EQ(count(folder / "ship", "trials"), 0);
  EXPECT_EQ(tuner::explain_winners(*tuner::open_for_reading(folder / "ship"), "", "").rows.size(), 1);
  EXPECT_THROW(tuner::export_winners(db, db), UserError);
  EXPECT_THROW(tuner::export_winners(folder / "ship", db), UserError);
}

TEST_F(Database, ExportsThroughALinkButNotOverCompiledCandidates) {
  tuner::export_winners(tuned("a", "n=10"), folder / "ship");
  std::filesystem::create_symlink("ship", folder / "link");
  tuner::export_winners(tuned("b", "n=20"), folder / "link");
  EXPECT_THAT(rows(folder / "ship", "SELECT shape FROM winners"), ElementsAre("n=20"));
  tuner::precompile(scripted_job("n=5"), source_for(good_script(1)), 1, {folder / "compiled"});
  EXPECT_THROW(tuner::export_winners(folder / "a", folder / "compiled"), UserError);
}

TEST_F(Database, PassesNoDamagedCodeOn) {
  const std::string db = tuned("a", "n=10");
  const auto damage = [&](const std::string& which) {
    tuner::Store(db).connection().execute("UPDATE code SET binary = x'00' WHERE kernel " + which);
  };
  const auto merge = [&] { tuner::merge(db, folder / "merged"); };
  const auto ship = [&] { tuner::export_winners(db, folder / "ship"); };
  const auto names_the_damage = ThrowsMessage<runtime::Error>(HasSubstr(db + " is damaged"));
  damage("NOT IN (SELECT kernel FROM variants)");
  EXPECT_THAT(merge, names_the_damage);
  ship();
  damage("IN (SELECT kernel FROM variants)");
  EXPECT_THAT(ship, names_the_damage);

  tuner::prune(db);  // The cure that the message gives.
  tuned("a", "n=10");
  merge();
  ship();
  EXPECT_EQ(count(folder / "merged", "winners"), 1);
}

TEST_F(Database, IsCopiedFromAPlaceThatCannotBeWritten) {
  namespace fs = std::filesystem;
  const std::string db = tuned("a", "n=10");
  // As a tuner leaves a file that an application has open.
  sqlite::Connection(db, sqlite::Connection::Access::ReadWrite).execute("PRAGMA journal_mode = WAL");
  const Scratch elsewhere;
  fs::permissions(elsewhere / "", fs::perms::all);
  fs::permissions(db, fs::perms(0444));
  fs::permissions(folder / "", fs::perms(0555));
  const pid_t child = in_child([&] {
    constexpr uid_t kNobody = 65534;  // Permissions do not bind root.
    ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0);
    tuner::merge(db, elsewhere / "merged");
    tuner::export_winners(db, elsewhere / "ship");
    for (const std::string& path : {db, folder / "new"}) {
      EXPECT_THAT([&] { tuner::Store{path}; }, ThrowsMessage<runtime::Error>(HasSubstr(path + ": Permission denied")));
    }
  });
  EXPECT_EQ(wait_for(child), 0);
  fs::permissions(folder / "", fs::perms::owner_all);
  for (const char* copy : {"merged", "ship"}) EXPECT_EQ(count(elsewhere / copy, "winners"), 1);
}

TEST_F(Database, ShowsEachKernelOnceWithItsLatestTime) {
  const std::string db = tuned("a", "n=10");
  tuner::Store(db).connection().execute_script(R"(
      INSERT INTO trials (point, kernel, finished_at, phase, status, p50_us)
      SELECT point, kernel, finished_at + 1e9, 'final', 'ok', 1000 + kernel FROM trials WHERE phase = 'search';
      INSERT INTO trials (point, kernel, finished_at, phase, status)
      SELECT point, kernel, finished_at + 2e9, 'check', 'ok' FROM trials WHERE phase = 'search')");
  const tuner::Table shown = tuner::explain_winners(*tuner::open_for_reading(db), "", "");
  const size_t column = std::ranges::find(shown.columns, "p50_us") - shown.columns.begin();
  ASSERT_EQ(shown.rows.size(), 3);
  for (const auto& row : shown.rows) EXPECT_GT(std::get<double>(row[column]), 1000);
}

TEST_F(Database, PrunesLosersCodeAndKeepsTheirTrials) {
  const std::string db = tuned("a", "n=10", 5);
  const int64_t trials = count(db, "trials");
  EXPECT_EQ(tuner::prune(db), 4);
  EXPECT_EQ(count(db, "variants WHERE kernel NOT IN (SELECT kernel FROM code)"), 0);
  tuned("a", "n=10", 5);
  EXPECT_EQ(count(db, "trials"), trials);
  EXPECT_EQ(tuner::prune(db), 0);
}

TEST_F(Database, LetsUsersQueriesOnlyRead) {
  const std::string db = tuned("a", "n=10");
  const std::string before = folder.read("a");
  const auto query = [&](const std::string& sql) { return sqlite::run_users_query(*tuner::open_for_reading(db), sql); };
  EXPECT_EQ(query("SELECT operator FROM winners; -- all").rows.size(), 1);
  for (const char* sql : {"DELETE FROM trials", "SELECT 1; DROP TABLE code", "ATTACH ':memory:' AS b", "VACUUM",
                          "PRAGMA user_version = 3", ""}) {
    EXPECT_THROW(query(sql), runtime::Error) << sql;
  }
  EXPECT_EQ(folder.read("a"), before);
}

TEST_F(Database, LeavesOtherFilesAlone) {
  folder.write("notes", "These are my notes, and no database.");
  sqlite::Connection(folder / "other", sqlite::Connection::Access::Create).execute("CREATE TABLE mine (a)");
  tuner::Store(folder / "newer").connection().execute("PRAGMA user_version = 3");
  for (const char* name : {"notes", "other", "newer"}) {
    const std::string before = folder.read(name);
    EXPECT_THROW(tuner::Store{folder / name}, runtime::Error) << name;
    EXPECT_EQ(folder.read(name), before) << name;
  }
}

TEST_F(Database, HidesTheWinnersOfAnOperatorsOlderText) {
  const std::string db = tuned("a", "n=10");
  tuner::Job edited = scripted_job("n=20");
  edited.subject.source.source.text = "op cap(x: i32[n]) -> (y: i32[n]) { y[i] = where(x[i] < -1, x[i], -1) }";
  edited.problem.op = load_operator(edited.subject.source);
  tune_script(db, good_script(1), {edited});
  EXPECT_THAT(rows(db, "SELECT shape FROM winners"), ElementsAre("n=20"));
  EXPECT_THAT(tuner::format_table(tuner::list_tunings(*tuner::open_for_reading(db), "cap"), "csv"),
              HasSubstr("stale: operator changed"));
}

TEST_F(Database, FindsTheLatestOfAnOperatorsTextsInLinearTime) {
  const auto steps_with = [&](int texts) {
    const tuner::Store store(folder / std::to_string(texts));
    store.connection().execute_script(fmt::format(R"(
        INSERT INTO devices (id, target, model) VALUES (1, 'host', 'a CPU');
        WITH RECURSIVE texts (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM texts WHERE n < {})
        INSERT INTO operators SELECT n, 'f', '', n, '', '', 0 FROM texts;
        INSERT INTO problems SELECT id, id, 'n=1', 'host', 0, '' FROM operators;
        INSERT INTO tunings SELECT id, id, 1, 'graph', 0, '', id, NULL FROM problems)",
                                                  texts));
    sqlite::Statement current = store.connection().query("SELECT sum(tuning) FROM current_tunings");
    EXPECT_TRUE(current.step() && current.integer(0) == texts);
    return sqlite3_stmt_status(current.handle(), SQLITE_STMTSTATUS_VM_STEP, 0);
  };
  EXPECT_LE(steps_with(500), 11 * steps_with(50));
}

TEST_F(Database, ReportsWithPlotsAndKeepsNamesAsText) {
  const std::string db = tuned("<script>.db", "n=1..40");
  tuner::Store(db).connection().execute("UPDATE devices SET model = '<script>\"'");
  const std::string html = tuner::html_report(*tuner::open_for_reading(db));
  for (const char* title : {"Latency against parts", "with the dispatch intervals", "The search at"})
    EXPECT_THAT(html, HasSubstr(title));
  for (const char* text : {"<script", "src=", "nan"}) EXPECT_THAT(html, Not(HasSubstr(text)));
}

TEST(Table, KeepsTextAsTextInEveryFormat) {
  const tuner::Table table{{"name", "n"}, {{"=1+\"2\",3", int64_t{-5}}, {"a\nb", {}}}};
  EXPECT_EQ(tuner::format_table(table, "csv"), "name,n\n\"'=1+\"\"2\"\",3\",-5\n\"a\nb\",\n");
  EXPECT_EQ(tuner::format_table(table, "json"),
            "[\n  {\"name\":\"=1+\\\"2\\\",3\",\"n\":-5},\n  {\"name\":\"a\\nb\",\"n\":null}\n]\n");
  EXPECT_EQ(tuner::format_table(table, "table"), "name       n\n=1+\"2\",3  -5\na b\n");
}

// While it lives, the disk is full from SQLite's Nth write on.
class FullDisk {
 public:
  explicit FullDisk(int writes) {
    writes_left = writes;
    for (const char* name : {"pwrite", "pwrite64"})
      vfs->xSetSystemCall(vfs, name, reinterpret_cast<sqlite3_syscall_ptr>(write));
  }
  ~FullDisk() { vfs->xSetSystemCall(vfs, nullptr, nullptr); }

  static inline int writes_left = 0;

 private:
  static ssize_t write(int file, const void* bytes, size_t count, off_t offset) {
    if (writes_left-- > 0) return pwrite(file, bytes, count, offset);
    errno = ENOSPC;
    return -1;
  }

  sqlite3_vfs* vfs = sqlite3_vfs_find(nullptr);
};

TEST_F(Database, LosesNothingWhenTheNthWriteFails) {
  const tuner::Job job = scripted_job("n=10");
  const Compiled compiled = source_for({})(job.problem)->compile(behaving(kGood), {});
  const auto write_results = [&](const std::string& db, int& committed) {
    tuner::Store store(db);
    const tuner::RowId problem = store.add_problem(job.subject.source, job.problem, job.compiler);
    const tuner::RowId tuning = store.add_tuning(problem, {"host", "a CPU"}, job.method, false, "");
    const tuner::RowId kernel = store.add_kernel(problem, behaving(kGood), compiled, 1);
    std::vector<tuner::TrialRow> trials = {{store.add_point(tuning, "n=10", {}), kernel}};
    store.add_trials(trials);
    ++committed;
    store.set_intervals(tuning, {"n"}, {{job.problem.sizes, {kernel}}});
  };
  int failures = 0;
  for (int writes = 0, left = -1; left < 0; ++writes) {
    const std::string db = folder / std::to_string(writes);
    int committed = 0;
    try {
      const FullDisk disk(writes);
      write_results(db, committed);
    } catch (const runtime::Error& error) {
      EXPECT_FALSE(error.is_users_mistake()) << error.what();
      ++failures;
    }
    left = FullDisk::writes_left;
    write_results(db, committed);
    EXPECT_EQ(count(db, "trials"), committed) << writes;
    EXPECT_EQ(count(db, "winners"), 1) << writes;
    EXPECT_THAT(rows(db, "PRAGMA integrity_check"), ElementsAre("ok")) << writes;
    EXPECT_EQ(sqlite3_memory_used(), 0) << writes;
  }
  EXPECT_GT(failures, 20);
}

TEST_F(Database, MergesExportsAndPrunesWhollyOrNotAtAllWhenTheNthWriteFails) {
  const std::string ours = tuned("ours", "n=10", 1);
  const std::string theirs = tuned("theirs", "n=20", 1);
  const std::string shipped = folder / "shipped";
  tuner::export_winners(ours, shipped);
  const std::pair<std::string, std::function<void(const std::string&)>> changes[] = {
      {ours, [&](const std::string& db) { tuner::merge(theirs, db); }},
      {shipped, [&](const std::string& db) { tuner::export_winners(theirs, db); }},
      {tuned("losers", "n=30", 2), [](const std::string& db) { tuner::prune(db); }}};
  for (int copies = 0; const auto& [original, change] : changes) {
    const auto copy = [&] {
      const std::string db = folder / std::to_string(++copies);
      std::filesystem::copy_file(original, db);
      return db;
    };
    const std::string changed = copy();
    change(changed);
    const auto before = contents(original);
    const auto after = contents(changed);
    ASSERT_NE(before, after);
    for (int writes = 0, left = -1; left < 0; ++writes) {
      const std::string db = copy();
      bool failed = false;
      try {
        const FullDisk disk(writes);
        change(db);
      } catch (const runtime::Error&) {
        failed = true;
      }
      left = FullDisk::writes_left;
      const auto found = contents(db);
      ASSERT_TRUE(found == after || (failed && found == before)) << original << " after " << writes << " writes";
      ASSERT_THAT(rows(db, "PRAGMA integrity_check"), ElementsAre("ok"));
    }
  }
}

}  // namespace
}  // namespace tilewright::test
