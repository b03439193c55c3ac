#include "tests/runtime/support/mock_driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>

namespace tilewright::cuda {

struct OpaqueContext {
  int gpu;
  unsigned long long id;
};

struct OpaqueFunction {
  Context context;
};

struct OpaqueModule {
  OpaqueFunction function;
};

}  // namespace tilewright::cuda

namespace {

using namespace tilewright::cuda;
using tilewright::test::MockDriver;

constexpr Result kInvalidValue = 1;
constexpr Result kInvalidContext = 201;
constexpr Result kInvalidHandle = 400;
constexpr Result kUnknown = 999;

std::recursive_mutex mutex;
MockDriver state;
std::deque<OpaqueContext> contexts;
std::map<int, Context> primary_contexts;
thread_local std::vector<Context> context_stack;
thread_local CaptureMode capture_mode = CaptureMode::Global;

Context current() { return context_stack.empty() ? nullptr : context_stack.back(); }

Result answer(const char* name, const auto& body) {
  const std::scoped_lock lock(mutex);
  ++state.calls_by_name[name];
  if (++state.calls == state.failing_call) return kUnknown;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return kSuccess;
  } else {
    return body();
  }
}

Result release() {
  const std::scoped_lock lock(mutex);
  --state.live_resources;
  return kSuccess;
}

Result allocate(Address* address, size_t bytes) {
  if (!current()) return kInvalidContext;
  *address = address_of(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  ++state.live_resources;
  return kSuccess;
}

}  // namespace

#define ANSWER(...) return answer(__func__, [&] { __VA_ARGS__; })
#define UNUSED(name) \
  Result name() { return kUnknown; }

extern "C" {

Result cuInit(unsigned) { return kSuccess; }
Result cuGetErrorName(Result, const char** name) { return *name = "CUDA_ERROR_MOCK", kSuccess; }
Result cuGetErrorString(Result, const char** text) { return *text = "the mock driver refused", kSuccess; }

Result cuDeviceGetCount(int* count) { ANSWER(*count = state.gpus.size()); }
Result cuDeviceGet(int* device, int ordinal) { ANSWER(*device = ordinal); }
Result cuDeviceGetName(char* name, int capacity, int gpu) { ANSWER(state.gpus[gpu].model.copy(name, capacity)); }
Result cuDeviceTotalMem_v2(size_t* bytes, int) { ANSWER(*bytes = size_t{1} << 30); }

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int gpu) {
  return answer(__func__, [&] {
    *value = attribute == DeviceAttribute::CapabilityMajor   ? state.gpus[gpu].capability / 10
             : attribute == DeviceAttribute::CapabilityMinor ? state.gpus[gpu].capability % 10
                                                             : MockDriver::kMultiprocessors;
  });
}

Result cuDevicePrimaryCtxRetain(Context* context, int gpu) {
  return answer(__func__, [&] {
    if (!primary_contexts[gpu]) primary_contexts[gpu] = tilewright::test::make_mock_context(gpu);
    *context = primary_contexts[gpu];
    ++state.live_resources;
  });
}

Result cuDevicePrimaryCtxRelease_v2(int) { return release(); }
Result cuCtxGetCurrent(Context* context) { ANSWER(*context = current()); }
Result cuCtxSetCurrent(Context context) { ANSWER(context_stack = {context}); }
Result cuCtxPushCurrent_v2(Context context) { ANSWER(context_stack.push_back(context), ++state.live_resources); }
Result cuCtxPopCurrent_v2(Context*) { return context_stack.pop_back(), release(); }
Result cuCtxGetDevice(int* gpu) { ANSWER(*gpu = current()->gpu); }
Result cuCtxGetId(Context context, unsigned long long* id) { ANSWER(*id = context->id); }
Result cuCtxSynchronize() { ANSWER(); }

Result cuMemAlloc_v2(Address* address, size_t bytes) { ANSWER(return allocate(address, bytes)); }
Result cuMemAllocAsync(Address* address, size_t bytes, Stream) { ANSWER(return allocate(address, bytes)); }
Result cuMemFree_v2(Address address) { return std::free(reinterpret_cast<void*>(address)), release(); }
Result cuMemFreeAsync(Address address, Stream) { return cuMemFree_v2(address); }

Result cuModuleLoadData(Module* module, const void* image) {
  return answer(__func__, [&] {
    if (!current()) return kInvalidContext;
    const std::string text = static_cast<const char*>(image);
    const std::string fitting = "cubin " + std::to_string(state.gpus[current()->gpu].capability);
    if (text.starts_with("cubin") && text != fitting) return kNoBinaryForGpu;
    state.loaded_images.push_back(text);
    ++state.live_resources;
    *module = new OpaqueModule{{current()}};
    return kSuccess;
  });
}

Result cuModuleUnload(Module module) { return delete module, release(); }
Result cuModuleGetFunction(Function* function, Module module, const char*) { ANSWER(*function = &module->function); }
Result cuFuncSetAttribute(Function, FunctionAttribute name, int value) {
  ANSWER(state.function_attributes[name] = value);
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function, int threads, size_t) {
  ANSWER(*blocks = threads > 1024 ? 0 : MockDriver::kBlocksPerMultiprocessor);
}

Result cuOccupancyMaxActiveClusters(int* clusters, Function, const LaunchConfig* config) {
  ANSWER(*clusters =
             MockDriver::kMultiprocessors * MockDriver::kBlocksPerMultiprocessor / config->attributes->value[0]);
}

Result cuLaunchKernelEx(const LaunchConfig* config, Function function, void** arguments, void**) {
  return answer(__func__, [&] {
    if (function->context != current()) return kInvalidHandle;
    if (state.on_launch) state.on_launch(*config, arguments);
    return kSuccess;
  });
}

Result cuTensorMapEncodeTiled(TensorMap* map, int type, uint32_t rank, void* address, const uint64_t* extents,
                              const uint64_t* strides, const uint32_t* box, const uint32_t*, int, int swizzle,
                              int l2_promotion, int) {
  return answer(__func__, [&] {
    if (address_of(map) % 64 != 0 || address_of(address) % 16 != 0) return kInvalidValue;
    state.encoded_maps.push_back({type,
                                  address,
                                  {extents, extents + rank},
                                  {strides, strides + rank - 1},
                                  {box, box + rank},
                                  swizzle,
                                  l2_promotion});
    *map = {address_of(address), extents[0]};
    return kSuccess;
  });
}

Result cuStreamGetId(Stream stream, unsigned long long* id) { ANSWER(*id = address_of(stream)); }

Result cuStreamIsCapturing(Stream stream, CaptureStatus* status) {
  ANSWER(*status = state.capturing.contains(stream) ? CaptureStatus::Active : CaptureStatus::None);
}

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  const std::scoped_lock lock(mutex);
  state.live_resources += (*mode == CaptureMode::Relaxed) - (capture_mode == CaptureMode::Relaxed);
  std::swap(*mode, capture_mode);
  return kSuccess;
}

// clang-format off
UNUSED(cuDriverGetVersion) UNUSED(cuDeviceGetPCIBusId) UNUSED(cuMemGetInfo_v2) UNUSED(cuMemcpyHtoD_v2)
UNUSED(cuMemcpyDtoH_v2) UNUSED(cuMemcpyDtoDAsync_v2) UNUSED(cuMemsetD8Async) UNUSED(cuStreamCreate)
UNUSED(cuStreamDestroy_v2) UNUSED(cuStreamQuery) UNUSED(cuStreamSynchronize) UNUSED(cuStreamBeginCapture_v2)
UNUSED(cuStreamEndCapture) UNUSED(cuGraphInstantiateWithFlags) UNUSED(cuGraphUpload) UNUSED(cuGraphLaunch)
UNUSED(cuGraphExecDestroy) UNUSED(cuGraphDestroy) UNUSED(cuEventCreate) UNUSED(cuEventDestroy_v2)
UNUSED(cuEventRecord) UNUSED(cuEventSynchronize) UNUSED(cuEventElapsedTime) UNUSED(cuMemHostRegister_v2)
UNUSED(cuMemHostUnregister)
// clang-format on
}

namespace tilewright::test {

MockDriver& mock_driver() { return state; }

void reset_mock_driver() {
  state = {};
  context_stack.clear();
  Dl_info library = {};
  dladdr(&state, &library);
  setenv("TILEWRIGHT_CUDA_DRIVER", library.dli_fname, 1);
}

cuda::Context make_mock_context(int gpu) {
  const std::scoped_lock lock(mutex);
  return &contexts.emplace_back(OpaqueContext{gpu, contexts.size() + 1});
}

}  // namespace tilewright::test
