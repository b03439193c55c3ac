#include "compiler/tensorize/instructions.h"

#include <fmt/format.h>

namespace tilewright::tensorize::isa {
namespace {

using namespace lowering;

// Numbers an instruction's operands as they are named. Results come first; an update's are counted twice.
class Operands {
 public:
  explicit Operands(int results = 0) : next_(results) {}

  std::string one(const Expr& value) {
    values_.push_back(value);
    return fmt::format("${}", next_++);
  }
  std::string list(const Expr& vector) {
    values_.push_back(vector);
    return operand_list(std::exchange(next_, next_ + vector.type().lanes()), vector.type().lanes());
  }
  std::string box(const Box& box) {
    const std::string map = one(box.map);
    const int rank = static_cast<int>(box.coordinates.size());
    values_.insert(values_.end(), box.coordinates.rbegin(), box.coordinates.rend());
    return fmt::format("[{}, {}]", map, operand_list(std::exchange(next_, next_ + rank), rank));
  }
  std::string distances(const Box& box) {
    if (box.distances.empty()) return "";
    const int count = static_cast<int>(box.distances.size());
    for (int i = count; i-- > 0;) values_.push_back(Halide::cast<uint16_t>(box.distances[i]));
    return ", " + operand_list(std::exchange(next_, next_ + count), count);
  }
  const std::vector<Expr>& values() const { return values_; }

 private:
  int next_;
  std::vector<Expr> values_;
};

// Its addresses and strides count units of 16 bytes.
Expr descriptor(const Matrix& matrix) {
  constexpr int kUnitShift = 4;
  constexpr int kAddressMask = 0x3FFFF;
  constexpr int kLeadingStrideShift = 16;  // In the low word, above the address.
  constexpr int kSwizzleShift = 30;        // In the high word, above the stride between groups of lines.
  constexpr int kLinesInGroup = 8;
  enum Swizzle : uint32_t { k128Bytes = 1, k64Bytes = 2 };

  const uint32_t between_boxes = matrix.is_depth_major ? 1 : matrix.box_bytes >> kUnitShift;
  const uint32_t between_groups = kLinesInGroup * matrix.line_bytes >> kUnitShift;
  const Swizzle swizzle = matrix.line_bytes == 128 ? k128Bytes : k64Bytes;
  const Expr low = (Halide::cast<uint32_t>(matrix.start & kAddressMask) >> kUnitShift) +
                   Expr(between_boxes << kLeadingStrideShift | matrix.offset >> kUnitShift);
  return Halide::reinterpret(Halide::UInt(64),
                             hi::Shuffle::make_concat({low, Expr(swizzle << kSwizzleShift | between_groups)}));
}

}  // namespace

Expr is_elected() {
  return ptx(Instruction::Value, Halide::Int(32), "{ .reg .pred one; elect.sync _|one, -1; selp.b32 $0, 1, 0, one; }",
             {}) != 0;
}

Expr from_first_lane(const Expr& value) {
  return ptx(Instruction::Value, value.type(), "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", {value});
}

Expr from_thread_of_row(const Expr& value, const Expr& thread) {
  return ptx(Instruction::Value, value.type(), "shfl.sync.idx.b32 $0, $1, $2, 0x1c1f, -1;", {value, thread});
}

Expr in_all_lanes(const Expr& condition) {
  return ptx(Instruction::Value, Halide::Bool(), "vote.sync.all.pred $0, $1, -1;", {condition});
}

Expr permute_bytes(const Expr& low, const Expr& high, const Expr& selector) {
  return ptx(Instruction::Pure, Halide::UInt(32), "prmt.b32 $0, $1, $2, $3;", {low, high, selector});
}

Expr load_matrices(const Expr& address, bool transposed) {
  return ptx(
      Instruction::Value, Halide::UInt(32, 4),
      fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4];", transposed ? ".trans" : ""),
      {address});
}

Stmt store_matrices(const Expr& address, const Expr& registers, bool transposed) {
  return ptx(
      fmt::format("stmatrix.sync.aligned.m8n8.x4{}.shared.b16 [$0], {{$1, $2, $3, $4}};", transposed ? ".trans" : ""),
      {address, registers});
}

std::string moving(Type type) {
  return type.is_scalar() ? fmt::format(".b{}", type.bits()) : fmt::format(".v{}.b{}", type.lanes(), type.bits());
}

Expr load_shared(Type type, const Expr& address, int offset) {
  const std::string results = type.is_scalar() ? "$0" : operand_list(0, type.lanes());
  return ptx(Instruction::Value, type,
             fmt::format("ld.volatile.shared{} {}, [${}+{}];", moving(type), results, type.lanes(), offset), {address});
}

Expr pinned(const Expr& registers) { return ptx(Instruction::Update, registers.type(), "", {registers}); }
Expr arbitrary(Type type) { return ptx(Instruction::Value, type, "", {}); }
Stmt lower_register_limit(int registers) { return ptx(fmt::format("setmaxnreg.dec.sync.aligned.u32 {};", registers)); }
Stmt raise_register_limit(int registers) { return ptx(fmt::format("setmaxnreg.inc.sync.aligned.u32 {};", registers)); }

Stmt barrier_sync(const Expr& number, int threads) { return ptx(fmt::format("bar.sync $0, {};", threads), {number}); }
Stmt barrier_arrive(const Expr& number, int threads) {
  return ptx(fmt::format("bar.arrive $0, {};", threads), {number});
}

Stmt mbarrier_init(const Expr& barrier, int arrivals) {
  return ptx(fmt::format("mbarrier.init.shared::cta.b64 [$0], {};", arrivals), {barrier});
}
Stmt publish_mbarriers() { return ptx("fence.mbarrier_init.release.cluster;"); }
Stmt mbarrier_arrive(const Expr& barrier) { return ptx("mbarrier.arrive.shared::cta.b64 _, [$0];", {barrier}); }
Stmt mbarrier_arrive_in_cluster(const Expr& barrier) {
  return ptx("mbarrier.arrive.shared::cluster.b64 _, [$0];", {barrier});
}
Stmt mbarrier_arrive_expecting(const Expr& barrier, int bytes) {
  return ptx(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {};", bytes), {barrier});
}
Stmt mbarrier_wait(const Expr& barrier, const Expr& parity) {
  return ptx("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }",
             {barrier, parity});
}

Stmt publish_to_async() { return ptx("fence.proxy.async.shared::cta;"); }
Stmt publish_to_cluster() { return ptx("fence.release.sync_restrict::shared::cta.cluster;"); }
Stmt finish_loads() { return ptx("fence.acq_rel.cta;"); }
Expr load_volatile(Type integer, const Expr& address) {
  return ptx(Instruction::Value, integer, fmt::format("ld.volatile.global.s{} $0, [$1];", integer.bits()), {address});
}

Expr load_in_cluster(Type vector, const Expr& address) {
  const std::string text =
      fmt::format("ld.shared::cluster{} {}, [${}];", moving(vector), operand_list(0, vector.lanes()), vector.lanes());
  return ptx(Instruction::Value, vector, text, {address});
}

Stmt prefetch_map(const Expr& map) { return ptx("prefetch.tensormap [$0];", {map}); }
Expr evict_first_policy() {
  return ptx(Instruction::Pure, Halide::UInt(64), "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;", {});
}

Stmt tma_load(const Expr& to, const Box& box, const Expr& barrier, const LoadOptions& options) {
  Operands operands;
  std::string text = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{}{} [{}]", box.coordinates.size(),
      box.distances.empty() ? "" : ".im2col", options.multicast.defined() ? ".multicast::cluster" : "",
      options.policy.defined() ? ".L2::cache_hint" : "", operands.one(to));
  text += ", " + operands.box(box);
  text += ", [" + operands.one(barrier) + "]" + operands.distances(box);
  for (const Expr& option : {options.multicast, options.policy}) {
    if (option.defined()) text += ", " + operands.one(option);
  }
  return ptx(text + ";", operands.values());
}

Stmt tma_prefetch(const Box& box) {
  Operands operands;
  const std::string text =
      fmt::format("cp.async.bulk.prefetch.tensor.{}d.L2.global {};", box.coordinates.size(), operands.box(box));
  return ptx(text, operands.values());
}

Stmt tma_store(const Box& box, const Expr& from) {
  Operands operands;
  std::string text = fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}", box.coordinates.size(),
                                 operands.box(box));
  text += ", [" + operands.one(from) + "];";
  return hi::Block::make(ptx(text, operands.values()), ptx("cp.async.bulk.commit_group;"));
}

Stmt await_tma_reads(int pending) { return ptx(fmt::format("cp.async.bulk.wait_group.read {};", pending)); }
Stmt await_tma_stores() { return ptx("cp.async.bulk.wait_group 0;"); }

Stmt copy_async(const Expr& to, const Expr& from, const Expr& bytes, int size, bool reused) {
  const char* cache = reused || size < kVectorBytes ? "ca" : "cg";
  return ptx(fmt::format("cp.async.{}.shared.global [$0], [$1], {}, $2;", cache, size), {to, from, bytes});
}
Stmt arrive_after_copies(const Expr& barrier) {
  return ptx("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", {barrier});
}
Stmt commit_copies() { return ptx("cp.async.commit_group;"); }
Stmt await_copies(int pending) { return ptx(fmt::format("cp.async.wait_group {};", pending)); }

Expr mma(const Shape& shape, const Expr& sums, const Expr& rows, const Expr& columns) {
  const std::string results = operand_list(0, sums.type().lanes());
  Operands operands(sums.type().lanes());
  operands.list(sums);
  const std::string a = operands.list(rows);
  const std::string b = operands.list(columns);
  return ptx(Instruction::Update, sums.type(),
             fmt::format("mma.sync.aligned.m{7}n{0}k{1}.row.col.{2}.{3}.{2} {4}, {5}, {6}, {4};", shape.columns,
                         shape.depth, shape.sum_type, shape.operand_types, results, a, b, shape.rows),
             operands.values());
}

Expr wgmma(const Shape& shape, const Expr& sums, const std::variant<Expr, Matrix>& rows, const Matrix& columns,
           const Expr& adds) {
  const Matrix* shared_rows = std::get_if<Matrix>(&rows);
  Operands operands(sums.type().lanes());
  operands.list(sums);
  const std::string a = shared_rows ? operands.one(descriptor(*shared_rows)) : operands.list(std::get<Expr>(rows));
  const std::string b = operands.one(descriptor(columns));
  // Floats have a sign for each operand, and those of 16 bits then whether each matrix is transposed.
  const auto transposed = [](const Matrix* matrix) { return !matrix ? "" : matrix->is_depth_major ? ", 0" : ", 1"; };
  std::string options = sums.type().is_float() ? ", 1, 1" : "";
  if (shape.depth == 16) options += fmt::format("{}{}", transposed(shared_rows), transposed(&columns));
  const std::string text = fmt::format(
      "{{ .reg .pred adds; setp.ne.b32 adds, {}, 0; wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{} {}, {}, {}, adds{}; "
      "}}",
      operands.one(adds), shape.columns, shape.depth, shape.sum_type, shape.operand_types,
      operand_list(0, sums.type().lanes()), a, b, options);
  return ptx(Instruction::Update, sums.type(), text, operands.values());
}

Stmt begin_wgmmas() { return ptx("wgmma.fence.sync.aligned;"); }
Stmt commit_wgmmas() { return ptx("wgmma.commit_group.sync.aligned;"); }
Stmt await_wgmmas(int pending) { return ptx(fmt::format("wgmma.wait_group.sync.aligned {};", pending)); }

}  // namespace tilewright::tensorize::isa
