// The part of the CUDA Driver API that we use, found at run time: neither building nor running on `host` needs CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tilewright::cuda {

using Result = int;
using Address = uint64_t;
using Stream = void*;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kInvalidImage = 200;
inline constexpr Result kNoBinaryForGpu = 209;

inline constexpr unsigned kNonBlockingStream = 1;

enum class DeviceAttribute {
  ClockKhz = 13,
  Multiprocessors = 16,
  MemoryClockKhz = 36,
  MemoryBusBits = 37,
  L2Bytes = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
};
enum class FunctionAttribute { MaxDynamicSharedBytes = 8, NonPortableClusterSizeAllowed = 14 };
enum class CaptureMode { Global = 0, ThreadLocal = 1, Relaxed = 2 };
enum class CaptureStatus { None = 0, Active = 1, Invalidated = 2 };

struct LaunchAttribute {
  enum class Id { ClusterDimension = 4, ProgrammaticStreamSerialization = 6 };
  Id id;
  alignas(8) uint32_t value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

// Each function's name in cuda.h, the version suffix of its symbol, and its parameters.
#define TILEWRIGHT_CUDA_FUNCTIONS(X)                                                                              \
  X(cuInit, "", unsigned flags)                                                                                   \
  X(cuGetErrorName, "", Result result, const char** name)                                                         \
  X(cuGetErrorString, "", Result result, const char** text)                                                       \
  X(cuDeviceGetCount, "", int* count)                                                                             \
  X(cuDeviceGet, "", int* device, int ordinal)                                                                    \
  X(cuDeviceGetName, "", char* name, int capacity, int device)                                                    \
  X(cuDeviceGetPCIBusId, "", char* id, int capacity, int device)                                                  \
  X(cuDeviceGetAttribute, "", int* value, DeviceAttribute attribute, int device)                                  \
  X(cuDeviceTotalMem, "_v2", size_t* bytes, int device)                                                           \
  X(cuDevicePrimaryCtxRetain, "", Context* context, int device)                                                   \
  X(cuDevicePrimaryCtxRelease, "_v2", int device)                                                                 \
  X(cuCtxGetCurrent, "", Context* context)                                                                        \
  X(cuCtxSetCurrent, "", Context context)                                                                         \
  X(cuCtxPushCurrent, "_v2", Context context)                                                                     \
  X(cuCtxPopCurrent, "_v2", Context* context)                                                                     \
  X(cuCtxGetDevice, "", int* device)                                                                              \
  X(cuCtxGetId, "", Context context, unsigned long long* id)                                                      \
  X(cuCtxSynchronize, "", void)                                                                                   \
  X(cuMemGetInfo, "_v2", size_t* free, size_t* total)                                                             \
  X(cuMemAlloc, "_v2", Address* address, size_t bytes)                                                            \
  X(cuMemFree, "_v2", Address address)                                                                            \
  X(cuMemHostRegister, "_v2", void* start, size_t bytes, unsigned flags)                                          \
  X(cuMemHostUnregister, "", void* start)                                                                         \
  X(cuMemAllocAsync, "", Address* address, size_t bytes, Stream stream)                                           \
  X(cuMemFreeAsync, "", Address address, Stream stream)                                                           \
  X(cuMemcpyHtoD, "_v2", Address to, const void* from, size_t bytes)                                              \
  X(cuMemcpyDtoH, "_v2", void* to, Address from, size_t bytes)                                                    \
  X(cuMemcpyDtoDAsync, "_v2", Address to, Address from, size_t bytes, Stream stream)                              \
  X(cuMemsetD8Async, "", Address to, unsigned char byte, size_t bytes, Stream stream)                             \
  X(cuModuleLoadData, "", Module* module, const void* image)                                                      \
  X(cuModuleUnload, "", Module module)                                                                            \
  X(cuModuleGetFunction, "", Function* function, Module module, const char* name)                                 \
  X(cuFuncSetAttribute, "", Function function, FunctionAttribute attribute, int value)                            \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", int* blocks, Function, int threads, size_t shared)           \
  X(cuOccupancyMaxActiveClusters, "", int* clusters, Function function, const LaunchConfig* config)               \
  X(cuLaunchKernelEx, "", const LaunchConfig* config, Function function, void** arguments, void** extra)          \
  X(cuTensorMapEncodeTiled, "", TensorMap* map, int type, uint32_t rank, void* address, const uint64_t* extents,  \
    const uint64_t* byte_strides, const uint32_t* box, const uint32_t* steps, int interleave, int swizzle,        \
    int l2_promotion, int fill)                                                                                   \
  X(cuTensorMapEncodeIm2col, "", TensorMap* map, int type, uint32_t rank, void* address, const uint64_t* extents, \
    const uint64_t* byte_strides, const int* lower, const int* upper, uint32_t channels, uint32_t pixels,         \
    const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill)                               \
  X(cuStreamCreate, "", Stream* stream, unsigned flags)                                                           \
  X(cuStreamDestroy, "_v2", Stream stream)                                                                        \
  X(cuStreamGetId, "", Stream stream, unsigned long long* id)                                                     \
  X(cuStreamSynchronize, "", Stream stream)                                                                       \
  X(cuStreamIsCapturing, "", Stream stream, CaptureStatus* status)                                                \
  X(cuStreamBeginCapture, "_v2", Stream stream, CaptureMode mode)                                                 \
  X(cuStreamEndCapture, "", Stream stream, Graph* graph)                                                          \
  X(cuThreadExchangeStreamCaptureMode, "", CaptureMode* mode)                                                     \
  X(cuGraphInstantiateWithFlags, "", GraphExec* executable, Graph graph, unsigned long long flags)                \
  X(cuGraphUpload, "", GraphExec executable, Stream stream)                                                       \
  X(cuGraphLaunch, "", GraphExec executable, Stream stream)                                                       \
  X(cuGraphExecDestroy, "", GraphExec executable)                                                                 \
  X(cuGraphDestroy, "", Graph graph)                                                                              \
  X(cuEventCreate, "", Event* event, unsigned flags)                                                              \
  X(cuEventDestroy, "_v2", Event event)                                                                           \
  X(cuEventRecord, "", Event event, Stream stream)                                                                \
  X(cuEventElapsedTime, "", float* milliseconds, Event start, Event end)

struct Driver {
#define TILEWRIGHT_DECLARE(name, suffix, ...) Result (*name)(__VA_ARGS__) = nullptr;
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE
};

// The initialised driver: libcuda.so.1, or the library that TILEWRIGHT_CUDA_DRIVER names.
// Throws runtime::Error, saying why, where there is none or it finds no GPU.
const Driver& driver();

// 0 where the machine has no driver or no GPU. Throws the error of a driver that is there and does not start.
int device_count();

// As in 13010 for CUDA 13.1, or 0 where the driver does not say.
int driver_version();

// Throws where the driver is older than the kernels' assembler.
void check_driver_version();

[[noreturn]] void throw_failure(Result result, std::string_view doing);

// `doing` completes "cannot ...".
inline void check(Result result, std::string_view doing) {
  if (result != kSuccess) throw_failure(result, doing);
}

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace tilewright::cuda
