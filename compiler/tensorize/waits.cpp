// The rules, by which `verify` judges the result:
//  1. Products finish in the order in which they started.
//  2. Nothing but another product touches the sums of a running one, and nothing writes the registers that it reads.
//  3. A slot is released once, when no product that reads it is running and nothing later reads it.
//  4. Only a loop of lagging products, with nothing else in it, keeps one running from a slice to the next.
#include <deque>

#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

// A slot of a ring, by how many were acquired after it.
using Slot = std::pair<int, int>;

struct Running {
  Uses uses;
  std::set<Slot> slots;
};

struct State {
  std::deque<Running> running;
  std::set<Slot> held;
};

std::set<Slot> aged(const std::set<Slot>& slots, int ring) {
  std::set<Slot> result;
  for (const auto& [own, age] : slots) result.emplace(own, age + (own == ring ? 1 : 0));
  return result;
}

class Waits {
 public:
  explicit Waits(const TileProgram& program) : program_(program), converts_(program.converts()) {}

  // `operations` with their waits and releases. `next` may follow them, and takes over any product left running.
  Operations derive(const Operations& operations, const Operations& next, State& state) const {
    Operations out;
    const auto settle = [&](size_t position) {
      release(planning::joined(Operations(operations.begin() + position, operations.end()), next), state, out);
    };
    settle(0);
    for (size_t i = 0; i < operations.size(); ++i) {
      const Operation& operation = operations[i];
      if (wait(may_run_during(operation, state), state, out)) settle(i);
      out.push_back(operation);
      if (const Acquire* acquire = operation.as<Acquire>()) {
        for (Running& product : state.running) product.slots = aged(product.slots, acquire->ring);
        state.held = aged(state.held, acquire->ring);
        state.held.emplace(acquire->ring, 0);
      } else if (const Mma* mma = operation.as<Mma>()) {
        state.running.push_back({uses_of(operation), slots_read(operation)});
        // Rule 4 leaves one running, and converted operands need their registers again.
        if (stays_running(*mma) || converts_) wait(mma->lags ? 1 : 0, state, out);
      } else if (Loop* loop = out.back().as<Loop>()) {
        derive(*loop, planning::joined(Operations(operations.begin() + i + 1, operations.end()), next), state);
      }
      settle(i + 1);
    }
    const Mma* last = operations.empty() ? nullptr : operations.back().as<Mma>();
    if ((next.empty() || !last || !stays_running(*last)) && wait(0, state, out)) settle(operations.size());
    return out;
  }

 private:
  static bool stays_running(const Mma& mma) { return mma.lags && !mma.is_late; }

  std::set<Slot> slots_read(const Operation& operation) const {
    const Mma* mma = operation.as<Mma>();
    std::set<Slot> slots;
    for (int ring : program_.rings_read(operation)) slots.emplace(ring, mma && mma->earlier.contains(ring) ? 1 : 0);
    return slots;
  }

  // How many of the latest products may still be running.
  static size_t may_run_during(const Operation& operation, const State& state) {
    if (operation.as<Loop>()) return 0;
    if (operation.as<Mma>()) return state.running.size();
    const Uses uses = uses_of(operation);
    const auto conflicts = [&](const Running& product) { return product.uses.conflicts_with(uses); };
    return std::find_if(state.running.rbegin(), state.running.rend(), conflicts) - state.running.rbegin();
  }

  static bool wait(size_t pending, State& state, Operations& out) {
    if (state.running.size() <= pending) return false;
    state.running.erase(state.running.begin(), state.running.end() - static_cast<ptrdiff_t>(pending));
    out.emplace_back(Wait{static_cast<int>(pending)});
    return true;
  }

  bool is_read_by(Slot slot, const Operations& future) const {
    for (const Operation& operation : future) {
      if (operation.as<Acquire>() && operation.as<Acquire>()->ring == slot.first) ++slot.second;
      if (slots_read(operation).contains(slot)) return true;
    }
    return false;
  }

  void release(const Operations& future, State& state, Operations& out) const {
    std::erase_if(state.held, [&](const Slot& slot) {
      const auto reads = [&](const Running& product) { return product.slots.contains(slot); };
      if (std::ranges::any_of(state.running, reads) || is_read_by(slot, future)) return false;
      out.emplace_back(Release{slot.first, slot.second > 0});
      return true;
    });
  }

  // The slots of `outer` that nothing in `future` reads are released as the loop ends.
  void derive(Loop& loop, const Operations& future, State& outer) const {
    State ending;
    std::erase_if(outer.held,
                  [&](const Slot& slot) { return !is_read_by(slot, future) && ending.held.insert(slot).second; });
    State state;
    loop.before = derive(loop.before, loop.body, state);
    // The body must suit the state that it leaves itself, which may have a slot more than its first slice finds.
    const bool starts_empty = state.held.empty();
    derive(loop.body, loop.body, state);
    loop.body = derive(loop.body, loop.body, state);
    for (Operation& operation : loop.body) {
      Release* release = operation.as<Release>();
      if (release && release->is_earlier && starts_empty) release->unless_first_of = loop.slice;
    }
    state.held.insert(ending.held.begin(), ending.held.end());
    loop.after = derive(loop.after, {}, state);
    loop.otherwise = derive(loop.otherwise, {}, ending);
  }

  const TileProgram& program_;
  bool converts_;
};

}  // namespace

void derive_waits(TileProgram& program) {
  State state;
  program.body = Waits(program).derive(program.body, {}, state);
}

}  // namespace tilewright::tensorize
