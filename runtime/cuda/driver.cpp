#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "runtime/error.h"

namespace tilewright::cuda {
namespace {

using runtime::Status;

static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56 && sizeof(TensorMap) == 128);

struct Symbol {
  const char* name;
  size_t offset;
};

#define TILEWRIGHT_SYMBOL(name, suffix, ...) {#name suffix, offsetof(Driver, name)},
constexpr Symbol kSymbols[] = {TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_SYMBOL)};
#undef TILEWRIGHT_SYMBOL

std::string describe(const Driver& functions, Result result) {
  const char* name = nullptr;
  const char* text = nullptr;
  functions.cuGetErrorName(result, &name);
  functions.cuGetErrorString(result, &text);
  return name && text ? runtime::concat(text, " (", name, ")") : runtime::concat("CUDA error ", result);
}

// Returns what went wrong, if anything.
std::string load(Driver& functions) {
  const char* chosen = secure_getenv("TILEWRIGHT_CUDA_DRIVER");
  void* library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return runtime::concat("cannot load the NVIDIA driver: ", dlerror());
  for (const Symbol& symbol : kSymbols) {
    void* function = dlsym(library, symbol.name);
    if (!function) return runtime::concat("the NVIDIA driver lacks ", symbol.name, "; install a newer one");
    *reinterpret_cast<void**>(reinterpret_cast<char*>(&functions) + symbol.offset) = function;
  }
  const Result result = functions.cuInit(0);
  return result == kSuccess ? "" : "cannot start the NVIDIA driver: " + describe(functions, result);
}

struct LoadedDriver {
  Driver functions;
  std::string failure = load(functions);
};

// Never destroyed: the application's own static destructors may still close a database.
const LoadedDriver& loaded() {
  static const auto* const instance = new LoadedDriver;
  return *instance;
}

}  // namespace

const Driver& driver() {
  const LoadedDriver& state = loaded();
  if (!state.failure.empty()) runtime::fail(Status::NoDevice, state.failure);
  return state.functions;
}

int device_count() {
  int count = 0;
  return loaded().failure.empty() && driver().cuDeviceGetCount(&count) == kSuccess ? count : 0;
}

void throw_failure(Result result, std::string_view doing) {
  runtime::fail(result == kOutOfMemory ? Status::OutOfMemory : Status::DeviceFailed, "cannot ", doing, ": ",
                describe(driver(), result));
}

}  // namespace tilewright::cuda
