// The CPU's implementations of Device and Module.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "runtime/error.h"
#include "runtime/host/shared_object.h"
#include "runtime/host/thread_pool.h"
#include "runtime/launch/executable.h"
#include "runtime/plan/validate.h"

namespace tilewright::runtime {
namespace {

using Entry = int (*)(void** arguments);

struct Blocks {
  Entry entry;
  std::span<void*> arguments;
  std::atomic<int> failure = 0;

  static void run(void* context, int64_t begin, int64_t end) {
    Blocks& blocks = *static_cast<Blocks*>(context);
    void* arguments[plan::kMaxArguments + 1];
    int32_t block = 0;
    *std::ranges::copy(blocks.arguments, arguments).out = &block;
    for (block = static_cast<int32_t>(begin); block < end; ++block) {
      if (const int code = blocks.entry(arguments)) blocks.failure = code;
    }
  }
};

class HostModule final : public Module {
 public:
  HostModule(const plan::Plan& plan, const plan::Code& code) : plan_(plan), object_(code.binary) {
    for (const plan::Launch& launch : plan.launches) {
      entries_.push_back(reinterpret_cast<Entry>(object_.symbol(launch.entry)));
    }
    host::start_threads();
  }

  int64_t resident_clusters(size_t /*launch*/) const override { return host::thread_count(); }

  void launch(size_t launch, const Grid& grid, const plan::Bindings& /*bindings*/) const override {
    Blocks blocks{entries_[launch], {grid.arguments, plan_.launches[launch].arguments.size()}};
    if (grid.blocks == 1) {
      Blocks::run(&blocks, 0, 1);
    } else {
      host::run_in_parallel(grid.blocks, Blocks::run, &blocks);
    }
    if (const int code = blocks.failure) {
      fail(Status::DeviceFailed, "the host kernel ", plan_.launches[launch].entry, " failed with code ", code);
    }
  }

 private:
  const plan::Plan& plan_;
  host::SharedObject object_;
  std::vector<Entry> entries_;
};

// The value on the line of a /proc file that starts with `key`.
std::string proc_value(const char* path, std::string_view key) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), std::fclose);
  char buffer[256];
  while (file && std::fgets(buffer, sizeof(buffer), file.get())) {
    const std::string_view line(buffer);
    const size_t first = line.find_first_not_of(" \t:\n", key.size());
    if (!line.starts_with(key) || first == std::string_view::npos) continue;
    return std::string(line.substr(first, line.find_last_not_of(" \n") + 1 - first));
  }
  return "";
}

// Virtual machines give one name to CPUs with different instructions, so the model states those too.
std::string_view instruction_set_suffix() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return " (x86-64-v4)";
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? " (x86-64-v3)" : " (x86-64-v1)";
#else
  return "";
#endif
}

class HostDevice final : public Device {
 public:
  HostDevice() { info_ = describe_host(); }

  Buffer allocate(size_t bytes) override {
    void* memory = nullptr;
    // Linux would promise more than it has, and kill us later.
    if (bytes > info_.memory_bytes || posix_memalign(&memory, kWorkspaceAlignment, std::max<size_t>(bytes, 1)) != 0) {
      fail(Status::OutOfMemory, "cannot allocate ", bytes, " bytes on the host, which has ", info_.memory_bytes,
           " in all");
    }
    return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
  }

  int64_t free_bytes() override {
    const int64_t kibibytes = std::strtoll(proc_value("/proc/meminfo", "MemAvailable").c_str(), nullptr, 10);
    return kibibytes > 0 ? kibibytes * 1024 : info_.memory_bytes;
  }

  void upload(void* to, const void* from, size_t bytes) override { copy(to, from, bytes, nullptr); }
  void download(void* to, const void* from, size_t bytes) override { copy(to, from, bytes, nullptr); }

  void copy(void* to, const void* from, size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void fill(void* to, uint8_t byte, size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memset(to, byte, bytes);
  }

  void synchronize() override {}

  std::unique_ptr<Module> load(const plan::Plan& plan, const plan::Code& code) override {
    return std::make_unique<HostModule>(plan, code);
  }
};

}  // namespace

DeviceInfo describe_host() {
  constexpr long kUsualCacheBytes = 8 << 20;
  const long cache_bytes = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
  const std::string model = proc_value("/proc/cpuinfo", "model name");
  return {.model = concat(model.empty() ? "unnamed CPU" : model, instruction_set_suffix()),
          .processors = host::thread_count(),
          .cache_bytes = cache_bytes > 0 ? cache_bytes : kUsualCacheBytes,
          .memory_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE)};
}

std::unique_ptr<Device> open_host() { return std::make_unique<HostDevice>(); }

}  // namespace tilewright::runtime
