// The fixtures were written by version 0.1.0, and must never be written again: every later version has to run them.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/operator.h"
#include "tests/runtime/support/mock_driver.h"
#include "tests/tuner/support/children.h"
#include "tests/tuner/support/old_product.h"
#include "tests/tuner/support/scratch.h"
#include "tuner/database/listings.h"
#include "tuner/database/transfer.h"
#include "tuner/report/report.h"

namespace tilewright::test {
namespace {

const std::string kFixture = FIXTURES "/format1.db";

// That creates or migrates the file.
void open_for_writing(const std::string& path) { const tuner::Store store(path); }

TEST(Format1, IsListedAndMerged) {
  for (const auto& [fixture, winner_count] : {std::pair(kFixture, 1), {FIXTURES "/format1_gpu.db", 3}}) {
    const Scratch folder;
    std::filesystem::copy_file(fixture, folder / "old.db");
    tuner::merge(folder / "old.db", folder / "new.db");
    const auto winners = [](const std::string& path) {
      return tuner::list_winners(*tuner::open_for_reading(path), "").rows;
    };
    EXPECT_EQ(winners(fixture).size(), winner_count);
    EXPECT_EQ(winners(folder / "new.db"), winners(fixture));
    EXPECT_EQ(count(folder / "new.db", "results"), count(fixture, "results"));
  }
}

std::vector<std::string> released_rows(const std::string& path) {
  std::vector<std::string> all;
  for (const std::string& name : rows(path, "SELECT name FROM sqlite_master WHERE sql NOTNULL ORDER BY name")) {
    all.push_back(name + ": " + rows(path, "SELECT group_concat(name) FROM pragma_table_info('" + name + "')")[0]);
    std::ranges::move(rows(path, "SELECT * FROM " + name), std::back_inserter(all));
  }
  return all;
}

TEST(Format1, IsReadAsItIsAndMigratesWhole) {
  // A stored digest must go on meaning the same text. The second file is an export, which holds none.
  for (const auto& [fixture, revision] : {std::pair(kFixture, "97294989ee8aeab6"), {FIXTURES "/format1_gpu.db", ""}}) {
    const Scratch folder;
    const std::string old = folder / "old.db";
    std::filesystem::copy_file(fixture, old);
    const auto report = [&] { return tuner::html_report(*tuner::open_for_reading(old)); };
    const std::vector<std::string> before = released_rows(old);
    const std::string page = report();
    EXPECT_THAT(page, testing::HasSubstr("<td>K1</td>"));
    EXPECT_EQ(count(old, "results WHERE judged ISNULL"), count(old, "trials"));
    EXPECT_THAT(rows(old, "PRAGMA user_version"), testing::ElementsAre("1"));

    open_for_writing(old);
    EXPECT_THAT(rows(old, "PRAGMA user_version"), testing::ElementsAre("2"));
    EXPECT_TRUE(released_rows(old) == before);
    EXPECT_TRUE(report() == page);
    EXPECT_THAT(rows(old, "SELECT DISTINCT revision FROM tunings"), testing::ElementsAre(revision));
    open_for_writing(folder / "new.db");
    EXPECT_THAT(before, testing::IsSupersetOf(released_rows(folder / "new.db")));
  }
}

TEST(Format1, AsksTheDriverForTheSameLaunches) {
  on_emulated_gpus([] {
    std::vector<std::string> launches;  // Blocks, threads, shared bytes and attributes.
    mock_driver().on_launch = [&](const cuda::LaunchConfig& config, void** /*arguments*/) {
      std::string& text =
          launches.emplace_back(fmt::format("{} {} {}", config.grid[0], config.block[0], config.shared_bytes));
      for (const auto& [id, value] : std::span(config.attributes, config.attribute_count)) {
        text += id == cuda::LaunchAttribute::Id::ClusterDimension ? fmt::format(" cluster={}", value[0]) : " overlap";
      }
    };
    run_old_product("sm_90a", ElementType::F16);
    run_old_product("sm_90a", ElementType::I8);
    run_old_product("sm_80", ElementType::F16);
    EXPECT_THAT(launches, testing::ElementsAre("32 160 110688 cluster=4 overlap", "24 160 81984 overlap",
                                               "152 32 0 overlap", "24 128 92160", "152 32 0"));
    EXPECT_EQ(mock_driver().encoded_maps.size(), 4);
    EXPECT_EQ(mock_driver().calls_by_name["cuMemAllocAsync"], 2);
  });
}

TEST(Format1, RunsBeforeAndAfterItsMigration) {
#ifndef __x86_64__
  GTEST_SKIP() << "its kernels are for x86-64";
#endif
  const Scratch folder;
  std::filesystem::copy_file(kFixture, folder / "migrated.db");
  open_for_writing(folder / "migrated.db");
  for (const std::string& path : {kFixture, folder / "migrated.db"}) {
    runtime::Operator cap(std::make_shared<runtime::Database>(path), "cap", "", {.allow_sibling_device = true});
    std::vector<int32_t> x = {-5, 0, 9};
    std::vector<int32_t> y(3);
    int64_t n = 3;
    const DLDataType type = runtime::dl_type_of(ElementType::I32);
    const DLTensor arguments[] = {{x.data(), {kDLCPU, 0}, 1, type, &n}, {y.data(), {kDLCPU, 0}, 1, type, &n}};
    cap.launch({arguments});
    EXPECT_THAT(y, testing::ElementsAre(-5, -1, -1)) << path;
  }
}

}  // namespace
}  // namespace tilewright::test
