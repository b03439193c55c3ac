#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "runtime/error.h"

namespace tilewright::cuda {
namespace {

using runtime::Status;

static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56 && sizeof(TensorMap) == 128);

constexpr Result kStubLibrary = 34;
constexpr Result kNoDevice = 100;
constexpr int kLeastVersion = 13000;  // That of the assembler.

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

std::string too_old(int version) {
  return runtime::concat("the NVIDIA driver is for CUDA ", version / 1000, ".", version % 1000 / 10,
                         ", and the kernels need CUDA ", kLeastVersion / 1000, "; install a newer driver");
}

struct LoadedDriver {
  // Returns what went wrong, if anything.
  std::string load() {
    const char* chosen = secure_getenv("TILEWRIGHT_CUDA_DRIVER");
    void* library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    is_absent = !library;
    if (!library) return runtime::concat("cannot load the NVIDIA driver: ", dlerror());
    // Asked first, since it explains a missing function.
    if (void* ask = dlsym(library, "cuDriverGetVersion")) reinterpret_cast<Result (*)(int*)>(ask)(&version);
    for (const Symbol& symbol : kSymbols) {
      void* function = dlsym(library, symbol.name);
      if (!function && is_old()) return too_old(version);
      if (!function) return runtime::concat("the NVIDIA driver lacks ", symbol.name, "; install a newer one");
      *reinterpret_cast<void**>(reinterpret_cast<char*>(&functions) + symbol.offset) = function;
    }
    const Result result = functions.cuInit(0);
    is_absent = result == kNoDevice || result == kStubLibrary;
    return result == kSuccess ? "" : "cannot start the NVIDIA driver: " + describe(functions, result);
  }

  bool is_old() const { return version > 0 && version < kLeastVersion; }

  Driver functions;
  int version = 0;
  bool is_absent = false;  // The machine has no driver or no GPU, as opposed to one that is broken.
  std::string failure = load();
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
  if (!loaded().is_absent) check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

int driver_version() { return loaded().version; }

void check_driver_version() {
  if (loaded().is_old()) runtime::fail(Status::NoDevice, too_old(loaded().version));
}

void throw_failure(Result result, std::string_view doing) {
  runtime::fail(result == kOutOfMemory ? Status::OutOfMemory : Status::DeviceFailed, "cannot ", doing, ": ",
                describe(driver(), result));
}

}  // namespace tilewright::cuda
