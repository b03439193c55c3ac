// Opening databases: healthy, in use, read-only and damaged.
#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "tests/runtime/support/failure.h"
#include "tests/runtime/support/scale_call.h"
#include "tests/runtime/support/stored_examples.h"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;

bool scales(const tw::Database& database) {
  ScaleCall call(5);
  database.open("scale").launch(call.arguments);
  return call.y == call.x_times(2);
}

class DatabaseFile : public testing::Test {
 protected:
  DatabaseFile() { database_.add(scale_tuning()); }

  bool runs() const { return scales(tw::Database(database_.path())); }

  ScratchDatabase database_{"a 'name' with ?mode=rw#%41 é.db"};
};

TEST_F(DatabaseFile, RunsAndLeavesTheFileAsItWas) {
  const std::string before = database_.bytes();
  EXPECT_TRUE(runs());
  EXPECT_EQ(database_.bytes(), before);
}

TEST_F(DatabaseFile, RunsFromMemoryInEitherJournalMode) {
  for (const std::string mode : {"DELETE", "WAL"}) {
    database_.execute("PRAGMA journal_mode = " + mode);
    const std::string bytes = database_.bytes();
    EXPECT_TRUE(scales(tw::Database(bytes.data(), bytes.size()))) << mode;
  }
}

TEST_F(DatabaseFile, RunsWhileATunerWrites) {
  const sqlite::Connection tuner(database_.path(), sqlite::Connection::Access::ReadWrite);
  tuner.execute_script("PRAGMA journal_mode = WAL");
  const sqlite::Transaction unfinished(tuner);
  tuner.execute("DELETE FROM code");
  EXPECT_TRUE(runs());
}

TEST_F(DatabaseFile, RunsFromAFolderThatCannotBeWritten) {
  database_.execute("PRAGMA journal_mode = WAL");
  const fs::path folder = fs::path(database_.path()).parent_path();
  fs::permissions(database_.path(), fs::perms(0444));
  fs::permissions(folder, fs::perms(0555));
  const pid_t child = fork();
  if (child == 0) {
    // Permissions do not bind root.
    constexpr uid_t kNobody = 65534;
    if (getuid() == 0 && setuid(kNobody) != 0) _exit(2);
    _exit(tw::Database(database_.path()).operators() == std::vector<std::string>{"scale"} ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  fs::permissions(folder, fs::perms::owner_all);
  EXPECT_EQ(status, 0);
}

TEST_F(DatabaseFile, WhatIsNoDatabaseIsNamed) {
  EXPECT_FAILURE(tw::Database(database_.path() + ".absent"), TW_NOT_FOUND, "there is no database at");
  EXPECT_FAILURE(tw::Database{fs::temp_directory_path()}, TW_INVALID_ARGUMENT, "is not a file");
  database_.execute("PRAGMA user_version = 3");
  EXPECT_FAILURE(runs(), TW_NEWER_FORMAT, "newer format 3");
  database_.execute("PRAGMA application_id = 0");
  EXPECT_FAILURE(runs(), TW_DAMAGED, "of another program");
  database_.overwrite(std::string(5000, 'x'));
  EXPECT_FAILURE(runs(), TW_DAMAGED, "is not a SQLite database");
  database_.overwrite("");
  EXPECT_FAILURE(runs(), TW_DAMAGED, "is empty");
}

TEST_F(DatabaseFile, TruncationIsNamed) {
  const std::string bytes = database_.bytes();
  for (const size_t length : {size_t{100}, size_t{4096}, bytes.size() / 2, bytes.size() - 4096}) {
    database_.overwrite(bytes.substr(0, length));
    EXPECT_FAILURE(runs(), TW_DAMAGED, "truncated") << length;
  }
}

TEST_F(DatabaseFile, ChangedRowsAreNamed) {
  const std::string healthy = database_.bytes();
  for (const auto& [change, cause] : std::vector<std::pair<std::string, std::string>>{
           {"UPDATE code SET binary = binary || 'x'", "the checksum of a kernel of scale is wrong"},
           {"UPDATE code SET plan = replace(plan, 'size 0', '999999')", "the checksum of a kernel"},
           {"UPDATE operators SET signature = replace(signature, 'f32', 'f16')", "signature is wrong"},
           {"DELETE FROM code", "lacks the code"},
           {"DELETE FROM bounds", "interval is incomplete"},
           {"UPDATE bounds SET max = max + 1", "a kernel that was not made for it"},
           {"UPDATE bounds SET min = 0", "a kernel that was not made for it"},
           {"DROP TABLE variants", "is damaged: no such table: variants"}}) {
    database_.overwrite(healthy);
    database_.execute(change);
    EXPECT_FAILURE(runs(), TW_DAMAGED, cause) << change;
  }
}

TEST_F(DatabaseFile, AnIntervalThatNamesAnotherProblemsKernelIsRefused) {
  const std::string healthy = database_.bytes();
  for (const auto& [content, most] : {std::pair("first text", 5000), {"second text", 4096}}) {
    database_.overwrite(healthy);
    database_.add(
        {.signature = scale_signature(), .intervals = {{{{1, most}}, {strided_scale()}}}, .content = content});
    ASSERT_TRUE(runs());
    database_.execute("UPDATE variants SET kernel = 1");
    EXPECT_FAILURE(runs(), TW_DAMAGED, "a kernel that was not made for it") << content;
  }
}

TEST_F(DatabaseFile, AFlippedByteGivesAnErrorOrTheRightResult) {
  const std::string healthy = database_.bytes();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    std::string bytes = healthy;
    size_t place = 0;
    // Most of the file is unused space.
    do place = random() % bytes.size();
    while (bytes[place] == 0);
    bytes[place] ^= 1 << random() % 8;
    try {
      EXPECT_TRUE(scales(tw::Database(bytes.data(), bytes.size()))) << place;
    } catch (const tw::Error& error) {
      EXPECT_NE(error.status(), TW_INTERNAL) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace tilewright::test
