#include "runtime/dispatch/workspace.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

#include "runtime/cuda/context.h"
#include "runtime/error.h"

namespace tilewright::runtime {
namespace {

using cuda::check;
using cuda::driver;

// A host launch is over when it returns, so each running call borrows a block.
class HostPool final : public WorkspacePool {
 public:
  explicit HostPool(Device& device) : device_(device) {}

  void launch(const Launcher& launcher, Call call, size_t bytes) override {
    std::list<Block> borrowed;
    std::unique_lock lock(mutex_);
    if (!idle_.empty()) borrowed.splice(borrowed.end(), idle_, idle_.begin());
    lock.unlock();

    if (borrowed.empty() || borrowed.front().bytes < bytes) {
      borrowed.clear();
      borrowed.push_back({device_.allocate(bytes), bytes});
    }
    call.workspace = borrowed.front().memory.get();
    if (launcher) launcher(call);

    lock.lock();
    idle_.splice(idle_.begin(), borrowed);
  }

 private:
  struct Block {
    Buffer memory;
    size_t bytes;
  };

  Device& device_;
  std::mutex mutex_;
  std::list<Block> idle_;
};

cuda::Address allocate_on(Stream stream, size_t bytes) {
  cuda::Address address = 0;
  if (const cuda::Result result = driver().cuMemAllocAsync(&address, bytes, stream); result != cuda::kSuccess) {
    cuda::throw_failure(result, concat("allocate a workspace of ", bytes, " bytes (a call may bring its own)"));
  }
  return address;
}

// A stream runs its calls in order, so they share one block. Allocation is ordered on the stream, and never waits.
class GpuPool final : public WorkspacePool {
 public:
  GpuPool() {
    check(driver().cuCtxGetCurrent(&context_), "find the current CUDA context");
    blocks_.reserve(kMaxStreams);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now.
  ~GpuPool() override {
    if (blocks_.empty()) return;
    const cuda::ContextScope scope(context_);
    const cuda::RelaxedCaptureScope relaxed;
    // The streams may be gone, and freeing this kind of memory does not wait by itself.
    driver().cuCtxSynchronize();
    for (const Block& block : blocks_) {
      if (block.address) driver().cuMemFree(block.address);
    }
  }

  void launch(const Launcher& launcher, Call call, size_t bytes) override {
    cuda::CaptureStatus capture = cuda::CaptureStatus::None;
    check(driver().cuStreamIsCapturing(call.stream, &capture), "ask whether the stream is being captured");
    // A graph may be replayed on any stream, beside other graphs, so it owns its workspace.
    if (capture != cuda::CaptureStatus::None) return launch_with_own_memory(launcher, call, bytes);

    unsigned long long stream_id = 0;
    check(driver().cuStreamGetId(call.stream, &stream_id), "identify the stream");
    // Held while launching: two threads' launches must not interleave on one stream and one block.
    const std::scoped_lock lock(mutex_);
    auto block = std::ranges::find(blocks_, stream_id, &Block::stream_id);
    if (block == blocks_.end()) {
      if (blocks_.size() == kMaxStreams) return launch_with_own_memory(launcher, call, bytes);
      block = blocks_.insert(block, {stream_id});
    }
    if (block->bytes < bytes) grow(*block, call.stream, bytes);
    call.workspace = reinterpret_cast<void*>(block->address);
    if (launcher) launcher(call);
  }

 private:
  // We cannot see a stream die, so this bounds what a program that keeps making streams can strand.
  static constexpr size_t kMaxStreams = 64;

  struct Block {
    unsigned long long stream_id;
    cuda::Address address = 0;
    size_t bytes = 0;
  };

  static void grow(Block& block, Stream stream, size_t bytes) {
    const cuda::RelaxedCaptureScope relaxed;
    if (block.address) check(driver().cuMemFreeAsync(block.address, stream), "free a workspace");
    block = {block.stream_id};
    block.address = allocate_on(stream, bytes);
    block.bytes = bytes;
  }

  static void launch_with_own_memory(const Launcher& launcher, Call call, size_t bytes) {
    if (!launcher) return;
    const cuda::RelaxedCaptureScope relaxed;
    const auto release = [&call](void* memory) {
      return driver().cuMemFreeAsync(cuda::address_of(memory), call.stream);
    };
    std::unique_ptr<void, decltype(release)> memory(reinterpret_cast<void*>(allocate_on(call.stream, bytes)), release);
    call.workspace = memory.get();
    launcher(call);
    check(release(memory.release()), "free a workspace");
  }

  cuda::Context context_ = nullptr;
  std::mutex mutex_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<WorkspacePool> make_host_workspace_pool(Device& device) { return std::make_unique<HostPool>(device); }

std::unique_ptr<WorkspacePool> make_gpu_workspace_pool() { return std::make_unique<GpuPool>(); }

}  // namespace tilewright::runtime
