#include "runtime/weights/safetensors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstring>
#include <map>

#include "runtime/error.h"
#include "runtime/store/sqlite.h"

namespace tilewright::runtime {
namespace {

// SQLite parses the JSON.
class JsonReader {
 public:
  explicit JsonReader(const std::string& path) : path_(path) {}

  [[noreturn]] void refuse(std::string_view cause) const {
    fail(Status::Damaged, path_, " is damaged, or is not of the safetensors format: ", cause);
  }

  std::string read_object(const TensorFile& file, int64_t offset, int64_t bytes) const {
    if (bytes > kMaxHeaderBytes) refuse(concat("its JSON has ", bytes, " bytes, and the limit is ", kMaxHeaderBytes));
    std::string text(bytes, 0);
    file.read(text.data(), offset, bytes, "its JSON");
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    const bool is_object = text.find('\0') == std::string::npos &&
                           sql_.query_integer("SELECT json_type(?1) = 'object' WHERE json_valid(?1)", text) == 1;
    if (!is_object) refuse("expected a JSON object");
    return text;
  }

  // Rows of a key, a JSON type and a value.
  sqlite::Statement members(const std::string& object, std::string_view path) const {
    return sql_.query("SELECT key, type, value FROM json_each(?, ?)", object, path);
  }

  // Nothing unless `json` is a list of integers that are not negative.
  std::optional<std::vector<int64_t>> counts(const std::string& json) {
    if (!json.starts_with('[')) return std::nullopt;
    std::vector<int64_t> numbers;
    for (items_.bind(json); items_.step(); numbers.push_back(items_.integer(0))) {
      if (items_.integer(1) == 0) return std::nullopt;
    }
    return numbers;
  }

  // Fills in what `description` says. `start` is where the file's data do.
  void describe(FileTensor& tensor, const std::string& description, int64_t start) {
    fields_.bind(description).step();
    tensor.type_name = fields_.text(0);
    std::optional<std::vector<int64_t>> shape = counts(fields_.text(1));
    const std::optional<std::vector<int64_t>> span = counts(fields_.text(2));
    if (tensor.type_name.empty() || !shape || !span || span->size() != 2 || span->front() > span->back()) {
      refuse(concat(tensor.name, " lacks a valid dtype, shape or data_offsets"));
    }
    if (span->back() > tensor.file->bytes() - start) {
      fail(Status::Damaged, path_, " is truncated: ", tensor.name, " ends at byte ", span->back(),
           " of the data, which have ", tensor.file->bytes() - start, "; fetch the file again");
    }
    tensor.offset = start + span->front();
    tensor.bytes = span->back() - span->front();
    tensor.shape = std::move(*shape);
    tensor.type = type_named(tensor.type_name, tensor.shape);
    if (!tensor.type) return;
    if (is_packed(*tensor.type)) tensor.shape.back() /= 2;
    int64_t bytes = unit_bytes(*tensor.type);
    bool overflows = false;
    for (const int64_t extent : tensor.shape) overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
    if (overflows || bytes != tensor.bytes)
      refuse(concat("the shape of ", tensor.name, " does not fill its data_offsets"));
  }

 private:
  static std::optional<ElementType> type_named(std::string_view spelling, const std::vector<int64_t>& shape) {
    std::string name;
    for (const unsigned char c : spelling) {
      if (c != '_') name += static_cast<char>(std::tolower(c));
    }
    const std::optional<ElementType> type = element_type_named(name == "f4" ? "f4e2m1" : name);
    const bool splits_a_byte = type && is_packed(*type) && (shape.empty() || shape.back() % 2 != 0);
    return splits_a_byte ? std::nullopt : type;
  }

  const std::string& path_;
  sqlite::Connection sql_{nullptr, 0};
  sqlite::Statement items_{sql_,
                           "SELECT atom, type = 'integer' AND typeof(atom) = type AND atom >= 0 FROM json_each(?)"};
  sqlite::Statement fields_{sql_,
                            "SELECT json_extract(?1, '$.dtype'), json_quote(json_extract(?1, '$.shape')), "
                            "json_quote(json_extract(?1, '$.data_offsets'))"};
};

using Tensors = std::map<std::string, FileTensor>;

Tensors list_one_file(const std::string& path) {
  const auto file = std::make_shared<const TensorFile>(path);
  JsonReader json(path);
  unsigned char prefix[8];
  file->read(prefix, 0, sizeof(prefix), "the length of its header");
  uint64_t length = 0;
  for (int i = 7; i >= 0; --i) length = length << 8 | prefix[i];
  if (length > kMaxHeaderBytes) json.refuse("its header would be longer than the limit of 100 MB");
  const auto start = static_cast<int64_t>(sizeof(prefix) + length);
  if (start > file->bytes()) fail(Status::Damaged, path, " is truncated within its header; fetch the file again");
  const std::string header = json.read_object(*file, sizeof(prefix), static_cast<int64_t>(length));

  Tensors tensors;
  for (sqlite::Statement row = json.members(header, "$"); row.step();) {
    const std::string name = row.text(0);
    if (name == "__metadata__") continue;
    FileTensor& tensor = tensors[name];
    if (tensor.file || row.text(1) != "object") json.refuse(concat(name, " is listed twice, or is no tensor"));
    tensor.name = name;
    tensor.file = file;
    json.describe(tensor, row.text(2), start);
  }
  for (sqlite::Statement row = json.members(header, "$.__metadata__"); row.step();) {
    const auto kept = tensors.find(row.text(2));
    if (kept != tensors.end() && !tensors.contains(row.text(0))) kept->second.other_names.push_back(row.text(0));
  }
  return tensors;
}

std::vector<FileTensor> list_shards(const std::string& path) {
  const JsonReader json(path);
  const TensorFile file(path);
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::map<std::string, Tensors> shards;
  std::vector<FileTensor> tensors;
  for (sqlite::Statement row = json.members(json.read_object(file, 0, file.bytes()), "$.weight_map"); row.step();) {
    const std::string name = row.text(0);
    const std::string shard = row.text(2);
    if (row.text(1) != "text" || shard.starts_with('/') || concat("/", shard).find("/../") != std::string::npos) {
      json.refuse(concat("the shard of ", name, " is not named by a path within its folder"));
    }
    try {
      if (!shards.contains(shard)) shards[shard] = list_one_file(folder + shard);
    } catch (const Error& error) {
      fail(error.status(), error.what(), ". By ", path, ", it holds ", name);
    }
    const auto found = shards[shard].find(name);
    if (found == shards[shard].end()) fail(Status::Damaged, path, " puts ", name, " in ", shard, ", which lacks it");
    tensors.push_back(found->second);
  }
  if (tensors.empty()) json.refuse("expected an index with a weight_map");
  return tensors;
}

}  // namespace

// A pipe must not block the opening.
TensorFile::TensorFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    fail(errno == ENOENT ? Status::NotFound : Status::Io, "cannot open ", path_, ": ", std::strerror(errno));
  }
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(Status::InvalidArgument, path_, " is not a file; name a safetensors file, its index or its folder");
  }
  bytes_ = status.st_size;
}

TensorFile::~TensorFile() { close(descriptor_); }

void TensorFile::read(void* to, int64_t offset, int64_t count, std::string_view what) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(to) + done, count - done, offset + done);
    if (got == 0) fail(Status::Damaged, path_, " is truncated within ", what, "; fetch the file again");
    if (got < 0 && errno != EINTR) fail(Status::Io, "cannot read ", what, " in ", path_, ": ", std::strerror(errno));
    done += std::max<ssize_t>(got, 0);
  }
}

std::vector<FileTensor> list_safetensors(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
    const std::string single = path + "/model.safetensors";
    const std::string index = single + ".index.json";
    return list_safetensors(access(single.c_str(), F_OK) != 0 && access(index.c_str(), F_OK) == 0 ? index : single);
  }
  if (path.ends_with(".json")) return list_shards(path);
  std::vector<FileTensor> tensors;
  for (auto& [name, tensor] : list_one_file(path)) tensors.push_back(std::move(tensor));
  return tensors;
}

}  // namespace tilewright::runtime
