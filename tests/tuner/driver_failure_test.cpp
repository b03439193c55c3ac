// Each of the tuner's calls to the driver fails in turn.
#include <gmock/gmock.h>

#include <set>
#include <thread>

#include "compiler/ir/signature.h"
#include "runtime/error.h"
#include "runtime/plan/text.h"
#include "tests/runtime/support/formulas.h"
#include "tests/runtime/support/mock_driver.h"
#include "tests/tuner/support/children.h"
#include "tests/tuner/support/scratch.h"
#include "tests/tuner/support/scripted.h"
#include "tuner/measure/timing.h"
#include "tuner/worker/measurer.h"

namespace tilewright::test {
namespace {

using namespace tuner;
using testing::AnyOf;
using testing::HasSubstr;
using testing::IsSupersetOf;

class DriverFailure : public testing::Test {
 protected:
  DriverFailure() { kernel.plan.workspace_bytes = plan::number(256); }

  // Runs `work` with call 1 failing, then call 2, and so on until it makes no more. Returns their names.
  std::set<std::string> fail_each_call(const std::function<void()>& work) {
    // A warm-up repeats two calls for as long as the clock says.
    mock.on_call = [last = std::string()](const std::string& name) mutable {
      if (std::exchange(last, name) != "cuGraphLaunch" || name != "cuCtxSynchronize") return;
      std::this_thread::sleep_for(std::chrono::milliseconds(15));
    };
    std::set<std::string> names;
    for (mock.failing_call = 1; !HasFailure(); ++mock.failing_call) {
      SCOPED_TRACE(mock.failing_call);
      mock.calls = 0;
      mock.failed_call = "";
      work();
      EXPECT_EQ(mock.live_resources, 0) << mock.failed_call;
      if (mock.failed_call.empty()) break;
      names.insert(mock.failed_call);
    }
    return names;
  }

  void check_and_time() const {
    const std::unique_ptr<Rig> rig = open_rig(0);
    const runtime::Executable executable(rig->device(), ir::signature_of(job.problem.op), kernel.plan, kernel.code);
    FixtureCache fixtures(*rig, job.problem.op, {});
    EXPECT_EQ(Entrant(fixtures.at({100}, Layout::Strided), executable, {}).check(true).mistake, "");
    Entrant entrant(fixtures.at({100}, Layout::Dense), executable, {});
    EXPECT_EQ(entrant.check(false).mistake, "");
    for (Method method : {Method::Graph, Method::Events, Method::Wall}) time_alone(entrant, method, 0, 0);
    time_in_turns({&entrant, &entrant}, Method::Graph, 1);
  }

  MockDriver& mock = mock_driver();
  Job job = scripted_job("n=100", {{"no-fallback", {"true"}}}, {90});
  Compiled kernel = source_for({})(job.problem)->compile(behaving(kGood), {});
};

TEST_F(DriverFailure, ComesBackFromCheckingAndTimingWithoutALeak) {
  on_emulated_gpus([&] {
    mock.cache_bytes = 2000;  // A rotation of two copies.
    const std::set<std::string> failed = fail_each_call([&] {
      try {
        check_and_time();
        // Memory is freed without its context too, and need not be pinned.
        EXPECT_THAT(mock.failed_call, AnyOf("", "cuCtxPushCurrent_v2", "cuMemHostRegister_v2"));
      } catch (const runtime::Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("CUDA_ERROR_MOCK")) << mock.failed_call;
      }
    });
    EXPECT_THAT(failed, IsSupersetOf({"cuStreamCreate", "cuMemGetInfo_v2", "cuMemAlloc_v2", "cuMemsetD8Async",
                                      "cuMemcpyHtoD_v2", "cuMemcpyDtoDAsync_v2", "cuMemcpyDtoH_v2", "cuLaunchKernelEx",
                                      "cuStreamBeginCapture_v2", "cuStreamEndCapture", "cuGraphInstantiateWithFlags",
                                      "cuGraphUpload", "cuGraphLaunch", "cuEventCreate", "cuEventRecord",
                                      "cuEventElapsedTime"}));
  });
}

TEST_F(DriverFailure, IsHeldAgainstNoKernelAndLeavesTheWorkerFit) {
  on_emulated_gpus([&] {
    mock.cache_bytes = 2000;
    Request request{.subject = job.subject, .point = {100}, .kernels = {{plan::to_text(kernel.plan), kernel.code}}};
    const std::set<std::string> failed = fail_each_call([&] {
      Measurer measurer(0);
      try {
        measurer.prepare(request);
      } catch (const runtime::Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("CUDA_ERROR_MOCK"));
      }
      const Reply reply = measurer.run(request, measurer.prepare(request));
      EXPECT_EQ(reply.outcomes.at(0).message, "") << mock.failed_call;
      EXPECT_GT(reply.outcomes.at(0).timing.samples, 0);
    });
    EXPECT_THAT(failed, IsSupersetOf({"cuDevicePrimaryCtxRetain", "cuModuleLoadData", "cuEventElapsedTime"}));
  });
}

TEST_F(DriverFailure, IsHeldAgainstAKernelThatIsRefusedTwice) {
  on_emulated_gpus([&] {
    kernel.plan.launches[0].threads = 2048;
    Request request{.subject = job.subject, .point = {100}, .kernels = {{plan::to_text(kernel.plan), kernel.code}}};
    Measurer measurer(0);
    const Reply reply = measurer.run(request, measurer.prepare(request));
    EXPECT_EQ(reply.outcomes.at(0).status, Status::Fault);
    EXPECT_FALSE(reply.is_spent);
  });
}

TEST_F(DriverFailure, ComesBackFromChoosingTheGpusAndLosesNoResult) {
  const Scratch folder;
  on_emulated_gpus([&] {
    tune_script(folder / "t.db", good_script(1), {job});
    const std::vector<std::string> trials = rows(folder / "t.db", "SELECT * FROM trials");
    const std::set<std::string> failed = fail_each_call([&] {
      try {
        tune_script(folder / "t.db", good_script(1), {job});
        EXPECT_EQ(mock.failed_call, "");
      } catch (const std::exception& error) {
        EXPECT_THAT(error.what(), AnyOf(HasSubstr("CUDA_ERROR_MOCK"), HasSubstr("no GPU here")));
      }
      EXPECT_EQ(rows(folder / "t.db", "SELECT * FROM trials"), trials);
      EXPECT_EQ(count(folder / "t.db", "winners"), 1);
    });
    EXPECT_THAT(failed, IsSupersetOf({"cuDeviceGetCount", "cuDeviceGetName", "cuDeviceGetAttribute"}));
  });
}

}  // namespace
}  // namespace tilewright::test
