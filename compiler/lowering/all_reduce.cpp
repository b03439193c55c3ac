#include "compiler/lowering/all_reduce.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/lowering/hardware.h"

namespace tilewright::lowering {
namespace {

using State = Accumulator::State;

constexpr const char* kArrivals = ".arrivals";

class Reducer {
 public:
  explicit Reducer(const Collective& collective) : collective_(collective) {}

  State load_from(const std::string& suffix, const Expr& index) const {
    State state;
    for (const auto& [name, type] : collective_.buffers) state.push_back(load(type, name + suffix, index));
    return state;
  }

  State own() const { return load_from("", element_); }

  Stmt store_to(const std::string& suffix, const State& state, const Expr& index) const {
    Sequence sequence;
    const State values = named(sequence, state);
    for (size_t i = 0; i < values.size(); ++i)
      sequence << store(collective_.buffers[i].first + suffix, values[i], index);
    return sequence.done();
  }

  Stmt absorb(const State& other) const {
    Sequence sequence;
    const State mine = named(sequence, own());
    return (sequence << store_to("", collective_.accumulator.combine(mine, named(sequence, other)), element_)).done();
  }

  // Over the lanes that differ in the bits from `first` up to `end`.
  Stmt butterfly(int first, int end) const {
    Sequence sequence;
    for (int mask = first; mask < end; mask *= 2) {
      State other = own();
      for (Expr& value : other) value = shuffle_xor(value, mask);
      sequence << absorb(other);
    }
    return sequence.done();
  }

  // Replaces the accumulator by the combination of `count` slots, in order.
  Stmt gather(const std::string& suffix, const Expr& first, int step, int count) const {
    const Expr later = variable("slot") + 1;
    return hi::Block::make(
        store_to("", load_from(suffix, first), element_),
        repeat("slot", count - 1, absorb(load_from(suffix, first + later * step)), hi::ForType::Unrolled));
  }

  void reserve(const std::string& suffix, int slots, SharedMemory& shared) const {
    for (const auto& [name, type] : collective_.buffers) {
      shared.reserve(name + suffix, slots * collective_.elements * type.bytes());
    }
  }

  Stmt for_each(const Stmt& body) const { return repeat("element", collective_.elements, body, hi::ForType::Unrolled); }
  const Expr& element() const { return element_; }

 private:
  static State named(Sequence& sequence, State state) {
    for (Expr& value : state) value = sequence.let("state", value);
    return state;
  }

  const Collective& collective_;
  Expr element_ = variable("element");
};

}  // namespace

Stmt reduce_over_threads(const Collective& collective, int stride, int count, bool repeats, LoweredKernel& out) {
  const Reducer reducer(collective);
  const int span = stride * count;
  Sequence sequence;
  sequence << reducer.for_each(reducer.butterfly(stride, std::min(span, kWarpSize)));
  const int group = std::max(stride, kWarpSize);  // Threads that now agree wherever they are `stride` apart.
  if (span <= group) return sequence.done();

  const std::string suffix = ".warps";
  const int groups = span / group;
  const int slots = out.threads / group * stride;
  reducer.reserve(suffix, slots, out.shared);
  const Expr thread = thread_number();
  const Expr base = reducer.element() * slots + remainder(thread, stride);
  const Stmt publish = reducer.store_to(suffix, reducer.own(), base + quotient(thread, group) * stride);
  sequence << when(remainder(thread, group) < stride, reducer.for_each(publish)) << sync_block();
  const Expr first = base + quotient(thread, span) * (groups * stride);
  if (stride == 1) {
    const Stmt fetch = reducer.gather(suffix, first + remainder(thread, groups), 1, 1);
    sequence << reducer.for_each(hi::Block::make(fetch, reducer.butterfly(1, groups)));
  } else {
    sequence << reducer.for_each(reducer.gather(suffix, first, stride, groups));
  }
  if (repeats) sequence << sync_block();
  return sequence.done();
}

Stmt reduce_over_cluster(const Collective& collective, LoweredKernel& out) {
  const Reducer reducer(collective);
  const std::string suffix = ".parts";
  reducer.reserve(suffix, out.cluster, out.shared);
  // Each block sends its result to all, so that none has to outlive its readers. An mbarrier counts the bytes that
  // come in; a barrier of the cluster would also wait for every earlier store to device memory.
  const Expr arrivals = shared_address(out.shared.reserve(collective.buffers[0].first + kArrivals, 8));
  const Expr first = reducer.element() * out.cluster;
  Sequence send;
  int bytes = 0;
  for (const auto& [name, type] : collective.buffers) {
    const Expr slot =
        shared_address(out.shared.offsets.at(name + suffix) + (first + cluster_rank(out.cluster)) * type.bytes());
    send << ptx(
        fmt::format("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b{} [$0], $1, [$2];", type.bits()),
        {address_in_cluster(slot, thread_number()), load(type, name, reducer.element()),
         address_in_cluster(arrivals, thread_number())});
    bytes += type.bytes() * collective.elements * out.cluster;
  }
  Sequence sequence;
  sequence << when(thread_number() == 0,
                   ptx(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {};", bytes), {arrivals}))
           << when(thread_number() < out.cluster, reducer.for_each(send.done()))
           << ptx("{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [$0], 0; "
                  "@!done bra again; }",
                  {arrivals})
           << sync_warp() << reducer.for_each(reducer.gather(suffix, first, 1, out.cluster));
  return sequence.done();
}

Stmt prepare_cluster(const LoweredKernel& out) {
  Sequence set_up;
  for (const auto& [name, offset] : out.shared.offsets) {
    if (name.ends_with(kArrivals)) set_up << ptx("mbarrier.init.shared::cta.b64 [$0], 1;", {shared_address(offset)});
  }
  set_up << ptx("fence.mbarrier_init.release.cluster;");
  Sequence sequence;
  return (sequence << when(thread_number() == 0, set_up.done()) << sync_warp() << cluster_arrive(false)
                   << cluster_wait())
      .done();
}

}  // namespace tilewright::lowering
