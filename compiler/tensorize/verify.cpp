#include <fmt/format.h>

#include <deque>

#include "compiler/error.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

// Enough for every kind of slice to follow every other.
constexpr int kMostSlices = 3;
constexpr int kTasks = 2;

// Follows one warp. Slots are numbered as they are acquired.
class Verifier {
 public:
  Verifier(const TileProgram& program, int slices) : program_(program), slices_(slices), rings_(program.rings.size()) {}

  void run_task() {
    run(program_.body);
    expect(running_.empty(), "a product is still running when the task ends");
    expect(!has_tensor_cores_, "a warpgroup keeps the tensor cores when the task ends");
    for (size_t ring = 0; ring < rings_.size(); ++ring)
      expect(rings_[ring].held.empty(), fmt::format("a slot of ring {} is never released", ring));
  }

  void operator()(const Acquire& op) {
    RingState& ring = rings_[op.ring];
    expect(ring.held.empty() || ring.acquired - ring.held.begin()->first < program_.rings[op.ring].stages,
           fmt::format("ring {} is awaited while its next slot is held", op.ring));
    ring.held[ring.acquired++] = {loop_, slice_of(loop_) - (op.is_late ? 1 : 0)};
  }

  void operator()(const Release& op) {
    if (!op.unless_first_of.empty() && slice_of(op.unless_first_of) == 0) return;
    const int slot = rings_[op.ring].acquired - (op.is_earlier ? 2 : 1);
    expect(rings_[op.ring].held.erase(slot) == 1, fmt::format("a slot of ring {} is released but not held", op.ring));
    for (const Running& product : running_) {
      expect(!product.slots.contains({op.ring, slot}),
             fmt::format("a slot of ring {} is released while a product reads it", op.ring));
    }
  }

  void operator()(const Mma& op) {
    const Uses uses = uses_of(op);
    for (const Running& product : running_)
      expect(!product.uses.conflicts_with({uses.reads, {}}), "a product reads sums before their wait");
    running_.push_back({uses, slots_read(op, op.earlier, op.is_late)});
  }

  void operator()(const Wait& op) {
    while (std::ssize(running_) > op.pending) running_.pop_front();
  }

  void operator()(const PingPong& op) {
    expect(std::exchange(has_tensor_cores_, op.begins) != op.begins, "ping-pong barriers do not pair up");
  }

  void operator()(const Loop& op) {
    if (slices_ == 0) return run(op.otherwise);
    const std::string outer = std::exchange(loop_, op.slice);
    int& slice = positions_[op.slice] = 0;
    run(op.before);
    for (slice = op.first; slice < slices_; ++slice) run(op.body);
    run(op.after);
    loop_ = outer;
  }

  void operator()(const auto& op) {
    const Uses uses = uses_of(op);
    for (const Running& product : running_)
      expect(!product.uses.conflicts_with(uses), "registers are touched before the wait for their product");
    slots_read(op, {}, false);
  }

 private:
  using Slots = std::set<std::pair<int, int>>;

  struct Running {
    Uses uses;
    Slots slots;
  };

  struct RingState {
    int acquired = 0;
    std::map<int, std::pair<std::string, int>> held;  // The loop and the slice that each slot was filled for.
  };

  static void expect(bool holds, const std::string& hazard) {
    if (!holds) throw InternalError("the tile program is unsound: " + hazard);
  }

  void run(const Operations& operations) {
    for (const Operation& operation : operations) operation.accept(*this);
  }

  int slice_of(const std::string& loop) { return positions_[loop]; }

  Slots slots_read(const Operation& operation, const std::set<int>& earlier, bool is_late) {
    Slots slots;
    for (int ring : program_.rings_read(operation)) {
      const auto slot = rings_[ring].held.find(rings_[ring].acquired - (earlier.contains(ring) ? 2 : 1));
      expect(slot != rings_[ring].held.end(), fmt::format("ring {} is read while its slot is not held", ring));
      const auto& [loop, slice] = slot->second;
      expect(slice == slice_of(loop) - (is_late && loop == loop_ ? 1 : 0),
             fmt::format("ring {} is read at another slice than it holds", ring));
      slots.emplace(ring, slot->first);
    }
    return slots;
  }

  const TileProgram& program_;
  int slices_;
  std::vector<RingState> rings_;
  std::deque<Running> running_;
  std::string loop_;
  std::map<std::string, int> positions_;
  bool has_tensor_cores_ = false;
};

}  // namespace

void verify(const TileProgram& program) {
  for (int slices = 0; slices <= kMostSlices; ++slices) {
    Verifier verifier(program, slices);
    for (int task = 0; task < kTasks; ++task) verifier.run_task();
  }
}

}  // namespace tilewright::tensorize
