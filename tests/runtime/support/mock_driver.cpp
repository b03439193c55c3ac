#include "tests/runtime/support/mock_driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace tilewright::cuda {

struct OpaqueContext {
  int gpu;
  unsigned long long id;
};

struct OpaqueFunction {
  Context context;
  std::string entry;
};

struct OpaqueModule {
  Context context;
  std::deque<OpaqueFunction> functions;
};

struct OpaqueGraph {
  std::vector<test::MockKernel> kernels;
  bool is_spoilt = false;
};

struct OpaqueGraphExec : OpaqueGraph {};

struct OpaqueEvent {
  int64_t milliseconds = 0;
};

}  // namespace tilewright::cuda

namespace {

using namespace tilewright::cuda;
using tilewright::test::MockDriver;
using tilewright::test::MockKernel;

constexpr Result kInvalidValue = 1;
constexpr Result kInvalidContext = 201;
constexpr Result kInvalidHandle = 400;
constexpr Result kIllegalInCapture = 900;
constexpr Result kCaptureInvalidated = 901;
constexpr Result kUnknown = 999;

std::recursive_mutex mutex;
MockDriver state;
std::deque<OpaqueContext> contexts;
std::map<int, Context> primary_contexts;
std::optional<OpaqueGraph> capture;
Result sticky_error = kSuccess;
int64_t clock_milliseconds = 0;
thread_local std::vector<Context> context_stack;
thread_local CaptureMode capture_mode = CaptureMode::Global;

Context current() { return context_stack.empty() ? nullptr : context_stack.back(); }

Result answer(const char* name, const auto& body) {
  const std::scoped_lock lock(mutex);
  ++state.calls_by_name[name];
  if (state.on_call) state.on_call(name);
  if (++state.calls == state.failing_call) {
    state.failed_call = name;
    if (capture) capture->is_spoilt = true;
    return kUnknown;
  }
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

template <class Object>
void create(Object** handle, Object object = {}) {
  *handle = new Object(std::move(object));
  ++state.live_resources;
}

void* at(Address address) { return reinterpret_cast<void*>(address); }

// The GPU's work is done at once, so a capture cannot hold it.
Result on_the_gpu(const auto& work) {
  if (capture) return kIllegalInCapture;
  if (sticky_error == kSuccess) work();
  return sticky_error;
}

Result copy(void* to, const void* from, size_t bytes) {
  return on_the_gpu([&] { std::memcpy(to, from, bytes); });
}

void run(const MockKernel& kernel) {
  ++clock_milliseconds;
  if (kernel && sticky_error == kSuccess) sticky_error = kernel();
}

Result allocate(Address* address, size_t bytes) {
  if (!current()) return kInvalidContext;
  if (state.gpus[current()->gpu].is_full) return kOutOfMemory;
  *address = address_of(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  ++state.live_resources;
  return kSuccess;
}

}  // namespace

#define ANSWER(...) return answer(__func__, [&] { __VA_ARGS__; })

extern "C" {

Result cuInit(unsigned) { return state.start_result; }
Result cuDriverGetVersion(int* version) { return *version = state.version, kSuccess; }
Result cuGetErrorName(Result result, const char** name) {
  return *name = result == kCaptureInvalidated ? "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED" : "CUDA_ERROR_MOCK", kSuccess;
}
Result cuGetErrorString(Result, const char** text) { return *text = "the mock driver refused", kSuccess; }

Result cuDeviceGetCount(int* count) { ANSWER(*count = state.gpus.size()); }
Result cuDeviceGet(int* device, int ordinal) { ANSWER(*device = ordinal); }
Result cuDeviceGetName(char* name, int capacity, int gpu) { ANSWER(state.gpus[gpu].model.copy(name, capacity)); }
Result cuDeviceGetPCIBusId(char*, int, int) { return kUnknown; }  // So NVML, where there is one, is left alone.
Result cuDeviceTotalMem_v2(size_t* bytes, int) { ANSWER(*bytes = size_t{1} << 30); }

Result cuDeviceGetAttribute(int* value, DeviceAttribute attribute, int gpu) {
  return answer(__func__, [&] {
    *value = attribute == DeviceAttribute::CapabilityMajor   ? state.gpus[gpu].capability / 10
             : attribute == DeviceAttribute::CapabilityMinor ? state.gpus[gpu].capability % 10
             : attribute == DeviceAttribute::L2Bytes         ? state.cache_bytes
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
Result cuCtxSynchronize() {
  ANSWER(return on_the_gpu([] {}));
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) { ANSWER(*free = *total = size_t{1} << 30); }
Result cuMemAlloc_v2(Address* address, size_t bytes) { ANSWER(return allocate(address, bytes)); }
Result cuMemAllocAsync(Address* address, size_t bytes, Stream) { ANSWER(return allocate(address, bytes)); }
Result cuMemFree_v2(Address address) { return std::free(at(address)), release(); }
Result cuMemFreeAsync(Address address, Stream) { return cuMemFree_v2(address); }
Result cuMemHostRegister_v2(void*, size_t, unsigned) { ANSWER(++state.live_resources); }
Result cuMemHostUnregister(void*) { return release(); }

Result cuMemcpyHtoD_v2(Address to, const void* from, size_t bytes) { ANSWER(return copy(at(to), from, bytes)); }
Result cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) { ANSWER(return copy(to, at(from), bytes)); }
Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream) {
  ANSWER(return copy(at(to), at(from), bytes));
}
Result cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, Stream) {
  ANSWER(return on_the_gpu([&] { std::memset(at(to), byte, bytes); }));
}

Result cuModuleLoadData(Module* module, const void* image) {
  return answer(__func__, [&] {
    if (!current()) return kInvalidContext;
    const std::string text = static_cast<const char*>(image);
    const std::string fitting = "cubin " + std::to_string(state.gpus[current()->gpu].capability);
    if (text.starts_with("cubin") && text != fitting) return kNoBinaryForGpu;
    state.loaded_images.push_back(text);
    create(module, {current()});
    return kSuccess;
  });
}

Result cuModuleUnload(Module module) { return delete module, release(); }
Result cuModuleGetFunction(Function* function, Module module, const char* entry) {
  ANSWER(*function = &module->functions.emplace_back(OpaqueFunction{module->context, entry}));
}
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
    const MockKernel kernel = state.bind_kernel ? state.bind_kernel(function->entry, arguments) : nullptr;
    capture ? capture->kernels.push_back(kernel) : run(kernel);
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

// The box is noted as a plan has it.
Result cuTensorMapEncodeIm2col(TensorMap* map, int type, uint32_t rank, void* address, const uint64_t* extents,
                               const uint64_t* strides, const int* lower, const int* upper, uint32_t channels,
                               uint32_t pixels, const uint32_t* steps, int, int swizzle, int l2_promotion, int) {
  return answer(__func__, [&] {
    if (address_of(map) % 64 != 0 || address_of(address) % 16 != 0 || rank < 3) return kInvalidValue;
    std::vector<uint32_t> box = {channels, pixels};
    for (uint32_t axis = 0; axis + 2 < rank; ++axis)
      box.insert(box.end(), {static_cast<uint32_t>(lower[axis]), static_cast<uint32_t>(upper[axis]), steps[axis + 1]});
    state.encoded_maps.push_back(
        {type, address, {extents, extents + rank}, {strides, strides + rank - 1}, box, swizzle, l2_promotion});
    *map = {address_of(address), extents[0]};
    return kSuccess;
  });
}

Result cuStreamCreate(Stream* stream, unsigned) { ANSWER(*stream = &capture, ++state.live_resources); }
Result cuStreamDestroy_v2(Stream) { return release(); }
Result cuStreamSynchronize(Stream) {
  ANSWER(return on_the_gpu([] {}));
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

Result cuStreamBeginCapture_v2(Stream, CaptureMode) {
  ANSWER(return on_the_gpu([] { capture.emplace(); }));
}

// Even when it fails, the capture is over.
Result cuStreamEndCapture(Stream, Graph* graph) {
  const OpaqueGraph captured = *std::exchange(capture, std::nullopt);
  ANSWER(return captured.is_spoilt ? kCaptureInvalidated : (create(graph, captured), kSuccess));
}

Result cuGraphInstantiateWithFlags(GraphExec* executable, Graph graph, unsigned long long) {
  ANSWER(create(executable, {*graph}));
}
Result cuGraphUpload(GraphExec, Stream) { ANSWER(); }
Result cuGraphLaunch(GraphExec executable, Stream) {
  ANSWER(return on_the_gpu([&] { std::ranges::for_each(executable->kernels, run); }));
}
Result cuGraphDestroy(Graph graph) { return delete graph, release(); }
Result cuGraphExecDestroy(GraphExec executable) { return delete executable, release(); }

Result cuEventCreate(Event* event, unsigned) { ANSWER(create(event)); }
Result cuEventDestroy_v2(Event event) { return delete event, release(); }
Result cuEventRecord(Event event, Stream) {
  ANSWER(return on_the_gpu([&] { event->milliseconds = clock_milliseconds; }));
}
Result cuEventElapsedTime(float* milliseconds, Event start, Event end) {
  ANSWER(*milliseconds = static_cast<float>(end->milliseconds - start->milliseconds));
}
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

int current_mock_gpu() { return current()->gpu; }

cuda::Context make_mock_context(int gpu) {
  const std::scoped_lock lock(mutex);
  return &contexts.emplace_back(OpaqueContext{gpu, contexts.size() + 1});
}

}  // namespace tilewright::test
