#include <vector>

#include "runtime/cuda/context.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/tensor_map_cache.h"
#include "runtime/error.h"

namespace tilewright::cuda {
namespace {

constexpr int kLargestPortableCluster = 8;
constexpr int kFirstCapabilityWithOverlap = 90;

struct Unloader {
  Context context;

  void operator()(Module module) const {
    const ContextScope scope(context);
    const RelaxedCaptureScope relaxed;
    driver().cuModuleUnload(module);
  }
};

Module load_binary_or_ptx(const plan::Code& code, const runtime::DeviceInfo& info) {
  Module module = nullptr;
  Result result = code.binary.empty() ? kNoBinaryForGpu : driver().cuModuleLoadData(&module, code.binary.data());
  // A cubin fits one architecture, and only drivers as new as its assembler.
  if ((result == kNoBinaryForGpu || result == kInvalidImage) && !code.ptx.empty()) {
    result = driver().cuModuleLoadData(&module, code.ptx.c_str());
  }
  if (result == kSuccess) return module;
  check_driver_version();
  throw_failure(result, "load a kernel on " + info.model);
}

// The configuration points at its own attributes, so it stays in place.
class Configuration {
 public:
  Configuration(const plan::Launch& launch, int64_t blocks, Stream stream, bool overlap)
      : config_{{static_cast<unsigned>(blocks), 1, 1},
                {static_cast<unsigned>(launch.threads), 1, 1},
                static_cast<unsigned>(launch.shared_bytes),
                stream,
                attributes_,
                0} {
    if (launch.cluster > 1) add({LaunchAttribute::Id::ClusterDimension, {static_cast<uint32_t>(launch.cluster), 1, 1}});
    if (overlap) add({LaunchAttribute::Id::ProgrammaticStreamSerialization, {1}});
  }
  Configuration(const Configuration&) = delete;

  const LaunchConfig* get() const { return &config_; }

 private:
  void add(const LaunchAttribute& attribute) { attributes_[config_.attribute_count++] = attribute; }

  LaunchAttribute attributes_[2];
  LaunchConfig config_;
};

class Kernel {
 public:
  Kernel(Module module, const plan::Launch& launch, const runtime::DeviceInfo& info)
      : launch_(launch), can_overlap_(info.capability >= kFirstCapabilityWithOverlap) {
    check(driver().cuModuleGetFunction(&function_, module, launch.entry.c_str()), "find the kernel " + launch.entry);
    if (launch.shared_bytes > 0) {
      check(driver().cuFuncSetAttribute(function_, FunctionAttribute::MaxDynamicSharedBytes, launch.shared_bytes),
            runtime::concat("give a block ", launch.shared_bytes, " bytes of shared memory on ", info.model));
    }
    if (launch.cluster > kLargestPortableCluster) {
      check(driver().cuFuncSetAttribute(function_, FunctionAttribute::NonPortableClusterSizeAllowed, 1),
            "allow clusters of more than 8 blocks");
    }
    resident_clusters_ = count_resident_clusters(info);
    if (resident_clusters_ == 0) {
      runtime::fail(runtime::Status::DeviceFailed, info.model, " has no room for ", launch.cluster, " block(s) of ",
                    launch.threads, " threads and ", launch.shared_bytes, " bytes of shared memory");
    }
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      if (launch.arguments[i].kind != plan::Argument::Kind::TensorMap) continue;
      maps_.push_back({i, std::make_unique<TensorMapCache>(launch.arguments[i].map)});
    }
  }

  int64_t resident_clusters() const { return resident_clusters_; }

  void launch(const runtime::Grid& grid, const plan::Bindings& bindings) const {
    TensorMap descriptors[plan::kMaxTensorMaps];
    for (size_t i = 0; i < maps_.size(); ++i) {
      void*& argument = grid.arguments[maps_[i].argument];
      maps_[i].cache->fill(descriptors[i], *static_cast<const uintptr_t*>(argument), bindings);
      argument = &descriptors[i];
    }
    const Configuration configuration(launch_, grid.blocks, grid.stream, grid.overlap && can_overlap_);
    check(driver().cuLaunchKernelEx(configuration.get(), function_, grid.arguments, nullptr), "launch a kernel");
  }

 private:
  struct MapArgument {
    size_t argument;
    std::unique_ptr<TensorMapCache> cache;
  };

  int64_t count_resident_clusters(const runtime::DeviceInfo& info) const {
    int count = 0;
    if (launch_.cluster > 1) {
      const Configuration configuration(launch_, int64_t{launch_.cluster} * info.processors, nullptr, false);
      check(driver().cuOccupancyMaxActiveClusters(&count, function_, configuration.get()), "count resident clusters");
      return count;
    }
    check(
        driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function_, launch_.threads, launch_.shared_bytes),
        "count resident blocks");
    return int64_t{count} * info.processors;
  }

  const plan::Launch& launch_;
  bool can_overlap_;
  Function function_ = nullptr;
  int64_t resident_clusters_ = 0;
  std::vector<MapArgument> maps_;
};

class GpuModule final : public runtime::Module {
 public:
  GpuModule(Context context, const runtime::DeviceInfo& info, const plan::Plan& plan, const plan::Code& code)
      : module_(load_binary_or_ptx(code, info), Unloader{context}) {
    kernels_.reserve(plan.launches.size());
    for (const plan::Launch& launch : plan.launches) kernels_.emplace_back(module_.get(), launch, info);
  }

  int64_t resident_clusters(size_t launch) const override { return kernels_[launch].resident_clusters(); }

  void launch(size_t launch, const runtime::Grid& grid, const plan::Bindings& bindings) const override {
    kernels_[launch].launch(grid, bindings);
  }

 private:
  std::unique_ptr<OpaqueModule, Unloader> module_;
  std::vector<Kernel> kernels_;
};

}  // namespace

std::unique_ptr<runtime::Module> load_module(Context context, const runtime::DeviceInfo& info, const plan::Plan& plan,
                                             const plan::Code& code) {
  const RelaxedCaptureScope relaxed;
  return std::make_unique<GpuModule>(context, info, plan, code);
}

}  // namespace tilewright::cuda
