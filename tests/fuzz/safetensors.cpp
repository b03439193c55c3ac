#include "runtime/weights/safetensors.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/weights/names.h"
#include "tests/fuzz/fuzz.h"

using namespace tilewright;

// The input is a header, which gets its length and 64 bytes of data.
void fuzz(const std::string& input) try {
  static const int file = memfd_create("fuzzed", 0);
  const uint64_t length = input.size();
  const std::string bytes = std::string(reinterpret_cast<const char*>(&length), 8) + input + std::string(64, 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) < 0) throw std::logic_error("no file");

  std::vector<std::string> names;
  for (const runtime::FileTensor& tensor : runtime::list_safetensors(runtime::concat("/proc/self/fd/", file))) {
    if (tensor.bytes < 0 || tensor.offset < 8 || tensor.offset + tensor.bytes > std::ssize(bytes)) {
      throw std::logic_error("a tensor lies outside its file");
    }
    names.push_back(tensor.name);
  }
  runtime::match_names(std::vector<runtime::WantedName>{{{"a_w"}, true}, {{"net_b", "b"}, true}}, names);
} catch (const runtime::Error&) {
  return;
}
