// The verifier refuses a sound tile program once one of its operations is changed.
#include "compiler/error.h"
#include "compiler/tensorize/passes.h"
#include "tests/tensorize/scheduled_product.h"

namespace tilewright::tensorize {
namespace {

class Verifier : public testing::Test {
 protected:
  template <typename Kind>
  static Operations::iterator first(Operations& operations) {
    const auto found = std::ranges::find_if(operations, [](Operation& op) { return op.as<Kind>() != nullptr; });
    if (found == operations.end()) throw std::logic_error("the program has no such operation");
    return found;
  }

  void SetUp() override { verify(program); }

  void expect_hazard(const char* message) const {
    EXPECT_THAT([&] { verify(program); }, testing::ThrowsMessage<InternalError>(testing::HasSubstr(message)));
  }

  TileProgram program = test_support::ScheduledProduct().lower();
  Loop& loop = *first<Loop>(program.body)->as<Loop>();
};

TEST_F(Verifier, FindsAReadOfASlotThatIsNotAcquired) {
  loop.body.erase(first<Acquire>(loop.body));
  expect_hazard("is read while its slot is not held");
}

TEST_F(Verifier, FindsAReadOfTheWrongSlice) {
  first<Acquire>(loop.body)->as<Acquire>()->is_late = true;
  expect_hazard("is read at another slice than it holds");
}

TEST_F(Verifier, FindsASlotReleasedBeforeItsWait) {
  std::iter_swap(first<Wait>(loop.body), first<Release>(loop.body));
  expect_hazard("is released while a product reads it");
}

TEST_F(Verifier, FindsAReleaseTooMany) {
  first<Release>(loop.body)->as<Release>()->unless_first_of.clear();
  expect_hazard("is released but not held");
}

TEST_F(Verifier, FindsAReleaseTooFew) {
  loop.after.erase(first<Release>(loop.after));
  expect_hazard("is never released");
}

TEST_F(Verifier, FindsARingTooShallowToAdvance) {
  program.rings[0].stages = 1;
  expect_hazard("is awaited while its next slot is held");
}

TEST_F(Verifier, FindsSumsReadBeforeTheirWait) {
  loop.after.insert(loop.after.begin(), *first<Store>(program.body));
  expect_hazard("registers are touched before the wait");
}

TEST_F(Verifier, FindsBarriersThatDoNotPairUp) {
  loop.body.emplace_back(PingPong{false});
  expect_hazard("do not pair up");
}

}  // namespace
}  // namespace tilewright::tensorize
