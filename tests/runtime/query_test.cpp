// Users' own SQL, and readers that may not lock the file.
#include "runtime/store/query.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "runtime/error.h"
#include "tests/runtime/support/stored_examples.h"

namespace tilewright::test {
namespace {

using sqlite::Cell;
using testing::ElementsAre;
using testing::VariantWith;

class Query : public testing::Test {
 protected:
  Query() { database_.add(scale_tuning()); }

  sqlite::Rows query(const std::string& sql, const sqlite::Parameters& parameters = {}) const {
    return run_users_query({database_.path(), sqlite::Connection::Access::ReadOnly}, sql, parameters);
  }

  ScratchDatabase database_;
};

TEST_F(Query, BindsAndReturnsEveryKindOfValue) {
  const sqlite::Rows result =
      query("SELECT ?, ?, ?, ?, ? AS last", std::vector<Cell>{{}, int64_t{7}, 0.5, "text", sqlite::Bytes{{"a\0b", 3}}});
  EXPECT_EQ(result.columns.back(), "last");
  EXPECT_THAT(result.rows.at(0), ElementsAre(VariantWith<std::monostate>(testing::_), VariantWith<int64_t>(7),
                                             VariantWith<double>(0.5), VariantWith<std::string>("text"),
                                             VariantWith<sqlite::Bytes>(testing::FieldsAre(testing::SizeIs(3)))));
  const std::map<std::string, Cell> named = {{"name", "scale"}};
  EXPECT_EQ(query("SELECT 1 FROM operators WHERE name = :name", named).rows.size(), 1);
  EXPECT_THROW(query("SELECT :other", named), runtime::Error);
  EXPECT_THROW(query("SELECT ?", named), runtime::Error);
  EXPECT_THROW(query("SELECT ?"), runtime::Error);
}

TEST_F(Query, AReaderThatMayNotLockTheFileStillSeesLaterTuning) {
  namespace fs = std::filesystem;
  database_.execute("PRAGMA journal_mode = WAL");
  const fs::path folder = fs::path(database_.path()).parent_path();
  // Permissions do not bind root.
  const auto may_write = [&, is_root = getuid() == 0](bool may) {
    constexpr uid_t kNobody = 65534;
    if (is_root && may) ASSERT_EQ(seteuid(0), 0);
    fs::permissions(folder, fs::perms(may ? 0755 : 0555));
    if (is_root && !may) ASSERT_EQ(seteuid(kNobody), 0);
  };
  may_write(false);
  const runtime::Database reader(database_.path());
  EXPECT_THAT(reader.operator_names(), ElementsAre("scale"));

  may_write(true);
  Tuning later = scale_tuning();
  later.signature.name = "later";
  database_.add(later);
  may_write(false);
  EXPECT_THAT(reader.operator_names(), ElementsAre("later", "scale"));
  may_write(true);
}

}  // namespace
}  // namespace tilewright::test
