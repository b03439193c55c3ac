#include "runtime/host/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/error.h"

namespace tilewright::host {
namespace {

using runtime::fail;
using runtime::Status;

class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("tilewright-kernel", MFD_CLOEXEC)) { check(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno == EINTR) continue;
      check(written);
      bytes.remove_prefix(written);
    }
  }

  // dlopen knows a loaded object by its path, and descriptors are reused. Spelling the bits of the inode as "/" and
  // "./" gives a path that no other object has.
  std::string path() const {
    struct stat status = {};
    check(fstat(descriptor_, &status));
    std::string path = "/proc/self/fd/";
    for (ino_t bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 ? "./" : "/";
    return runtime::concat(path, descriptor_);
  }

 private:
  static void check(ssize_t result) {
    if (result < 0) fail(Status::Io, "cannot hold a host kernel in memory: ", std::strerror(errno));
  }

  int descriptor_;
};

}  // namespace

SharedObject::SharedObject(std::string_view image) {
  const MemoryFile file;
  file.write_all(image);
  handle_ = dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle_) fail(Status::DeviceFailed, "cannot load a host kernel: ", dlerror());
}

SharedObject::~SharedObject() { dlclose(handle_); }

void* SharedObject::symbol(const std::string& name) const {
  void* found = dlsym(handle_, name.c_str());
  if (!found) fail(Status::DeviceFailed, "cannot find the kernel ", name, " in its shared object");
  return found;
}

}  // namespace tilewright::host
