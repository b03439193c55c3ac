#include "tests/emulator/emulator.h"

#include <cstring>

#include "tests/emulator/tensor_map.h"
#include "tests/emulator/translator.h"

namespace tilewright::emulator {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kLargestCluster = 16;

class EmulatedModule final : public runtime::Module {
 public:
  EmulatedModule(const plan::Plan& plan, std::vector<std::shared_ptr<const Kernel>> kernels, GlobalMemory& memory,
                 int resident_clusters)
      : plan_(plan), kernels_(std::move(kernels)), memory_(memory), resident_clusters_(resident_clusters) {}

  int64_t resident_clusters(size_t /*launch*/) const override { return resident_clusters_; }

  void launch(size_t index, const runtime::Grid& grid, const plan::Bindings& bindings) const override {
    const plan::Launch& launch = plan_.launches[index];
    const Kernel& kernel = *kernels_.at(index);
    try {
      std::deque<TensorMap> maps;
      std::vector<uint64_t> arguments(launch.arguments.size());
      for (size_t i = 0; i < arguments.size(); ++i) {
        std::memcpy(&arguments[i], grid.arguments[i], kernel.program.arguments[i].type.bytes());
        if (launch.arguments[i].kind == plan::Argument::Kind::TensorMap)
          arguments[i] =
              reinterpret_cast<uint64_t>(&maps.emplace_back(launch.arguments[i].map, arguments[i], bindings));
      }
      Grid(kernel, launch, memory_).run(grid.blocks, resident_clusters_, arguments);
    } catch (const runtime::Error& error) {
      fault("{}: {}", launch.entry, error.what());
    }
  }

 private:
  const plan::Plan& plan_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  GlobalMemory& memory_;
  int resident_clusters_;
};

}  // namespace

Emulator::Emulator(const Target& target, int resident_clusters) {
  info_ = {.model = "emulator",
           .capability = target.capability,
           .processors = resident_clusters,
           .memory_bytes = int64_t{1} << 32};
}

Compiled Emulator::compile(const Space& space, const Config& config) {
  std::vector<lowering::LoweredKernel> kernels;
  Compiled compiled = space.compile(config, &kernels);
  use(kernels);
  return compiled;
}

void Emulator::use(const std::vector<lowering::LoweredKernel>& kernels) {
  const int most_shared_bytes = (info_.capability >= 90 ? 227 : 163) * 1024;
  kernels_.clear();
  for (const lowering::LoweredKernel& kernel : kernels) {
    if (kernel.threads > kMostThreads || kernel.cluster > kLargestCluster || kernel.shared.bytes > most_shared_bytes) {
      fault("{}: the device has no room for {} block(s) of {} threads and {} bytes of shared memory", kernel.name,
            kernel.cluster, kernel.threads, kernel.shared.bytes);
    }
    try {
      kernels_.push_back(std::make_shared<Kernel>(Kernel{Translator().translate(kernel), kernel.shared.offsets}));
    } catch (const Halide::Error& error) {
      fault("{}: {}", kernel.name, error.what());
    }
  }
}

runtime::Buffer Emulator::allocate(size_t bytes) {
  return {memory_.allocate(bytes), [this](std::byte* memory) { memory_.free(memory); }};
}

void Emulator::copy(void* to, const void* from, size_t bytes, runtime::Stream /*stream*/) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

void Emulator::fill(void* to, uint8_t byte, size_t bytes, runtime::Stream /*stream*/) { std::memset(to, byte, bytes); }

std::unique_ptr<runtime::Module> Emulator::load(const plan::Plan& plan, const plan::Code& /*code*/) {
  return std::make_unique<EmulatedModule>(plan, kernels_, memory_, info_.processors);
}

}  // namespace tilewright::emulator
