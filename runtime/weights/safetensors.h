// Reads the tables of contents of safetensors files, which may come from anywhere.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/plan/element_type.h"

namespace tilewright::runtime {

inline constexpr int64_t kMaxHeaderBytes = 100'000'000;  // As the format has it. It holds for an index too.

// It stays open, so that a file that is replaced is still read as it was.
class TensorFile {
 public:
  explicit TensorFile(std::string path);
  TensorFile(const TensorFile&) = delete;
  ~TensorFile();

  const std::string& path() const { return path_; }
  int64_t bytes() const { return bytes_; }
  // `what` names those bytes in a message.
  void read(void* to, int64_t offset, int64_t count, std::string_view what) const;

 private:
  std::string path_;
  int descriptor_;
  int64_t bytes_ = 0;
};

// It lies within its file. Where its type is known, its shape fills its bytes.
struct FileTensor {
  std::string name;
  std::string type_name;            // As the file has it.
  std::optional<ElementType> type;  // Nothing for one that the language lacks.
  std::vector<int64_t> shape;       // 4-bit elements count in pairs.
  std::shared_ptr<const TensorFile> file;
  int64_t offset = 0;
  int64_t bytes = 0;
  std::vector<std::string> other_names;  // Of tied weights, which the metadata may list.
};

// `path` is a file, the JSON index of several, or a folder with `model.safetensors` or its index.
std::vector<FileTensor> list_safetensors(const std::string& path);

}  // namespace tilewright::runtime
