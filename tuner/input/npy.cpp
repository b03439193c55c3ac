#include "tuner/input/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "compiler/error.h"
#include "runtime/plan/plan.h"
#include "tuner/common/text.h"
#include "tuner/input/files.h"

namespace tilewright::tuner {
namespace {

using reference::HostTensor;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16;

struct NumpyType {
  ElementType type;
  std::string_view code;
  std::string_view name;
};

constexpr std::array<NumpyType, 11> kNumpyTypes = {{{ElementType::F16, "f2", "float16"},
                                                    {ElementType::F32, "f4", "float32"},
                                                    {ElementType::F64, "f8", "float64"},
                                                    {ElementType::I8, "i1", "int8"},
                                                    {ElementType::U8, "u1", "uint8"},
                                                    {ElementType::I16, "i2", "int16"},
                                                    {ElementType::U16, "u2", "uint16"},
                                                    {ElementType::I32, "i4", "int32"},
                                                    {ElementType::U32, "u4", "uint32"},
                                                    {ElementType::I64, "i8", "int64"},
                                                    {ElementType::Bool, "b1", "bool"}}};

const NumpyType& numpy_type(ElementType type) { return *std::ranges::find(kNumpyTypes, type, &NumpyType::type); }

struct Header {
  ElementType type = ElementType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

[[noreturn]] void damaged(const std::string& cause) {
  throw UserError(cause + "; save the array again with numpy.save");
}

// What follows `'key':` in the header, which is a Python dictionary.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) damaged(fmt::format("its header has no '{}'", key));
  return trimmed(header.substr(colon + 1));
}

void parse_type(std::string_view text, Header& header) {
  if (!text.starts_with('\'') && !text.starts_with('"')) {
    throw UserError("it holds records; save one field of them as a plain array");
  }
  std::string_view code = text.substr(1, text.find(text[0], 1) - 1);
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto known = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
  if (known == kNumpyTypes.end()) {
    std::vector<std::string_view> names;
    for (const NumpyType& type : kNumpyTypes) names.push_back(type.name);
    throw UserError(fmt::format("its element type '{:.20}' is not supported; convert it with astype to one of {}", code,
                                fmt::join(names, ", ")));
  }
  header.type = known->type;
}

std::vector<int64_t> parse_extents(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) damaged("its header's shape is not a tuple");
  std::vector<int64_t> shape;
  for (text = trimmed(text.substr(1, close - 1)); !text.empty();) {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error != std::errc() || extent < 0 || extent > plan::kMaxExtent) {
      throw UserError(fmt::format("its shape has a dimension outside the limits, 0 and {}", plan::kMaxExtent));
    }
    if (shape.size() == plan::kMaxRank) throw UserError(fmt::format("its rank is over the limit, {}", plan::kMaxRank));
    shape.push_back(extent);
    text.remove_prefix(end - text.data());
    text.remove_prefix(std::min(text.find_first_not_of("L, \t\n"), text.size()));  // Python 2 wrote `3L`.
  }
  return shape;
}

std::string read_bytes(std::istream& file, size_t count) {
  std::string bytes(count, '\0');
  if (!file.read(bytes.data(), static_cast<std::streamsize>(count))) damaged("it ends inside its header");
  return bytes;
}

Header read_header(std::istream& file) {
  std::string magic(kMagic.size(), '\0');
  file.read(magic.data(), kMagic.size());
  if (magic.starts_with("PK")) throw UserError("it is an archive (.npz); save each array with numpy.save");
  if (magic != kMagic) throw UserError("it is not a .npy file; save the array with numpy.save");
  const int version = static_cast<unsigned char>(read_bytes(file, 2)[0]);
  if (version < 1 || version > 3) damaged(fmt::format("its format, version {}, is unknown", version));
  const std::string length_bytes = read_bytes(file, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes) damaged(fmt::format("its header is over the limit, {} bytes", kMaxHeaderBytes));
  const std::string text = read_bytes(file, length);
  Header header;
  parse_type(after_key(text, "descr"), header);
  header.fortran_order = after_key(text, "fortran_order").starts_with("True");
  header.shape = parse_extents(after_key(text, "shape"));
  return header;
}

// Before any memory is taken for it. A pipe's length is unknown.
void check_length(std::istream& file, const Header& header) {
  double needed = unit_bytes(header.type);
  for (int64_t extent : header.shape) needed *= static_cast<double>(extent);
  if (needed > static_cast<double>(plan::kMaxElements)) {
    throw UserError(fmt::format("its size is over the limit, {} elements", plan::kMaxElements));
  }
  const std::streampos start = file.tellg();
  if (start < 0) return file.clear();
  const auto present = static_cast<double>(file.seekg(0, std::ios::end).tellg() - start);
  file.seekg(start);
  if (present < needed) damaged(fmt::format("it is cut short, with {} of its {} bytes of data", present, needed));
}

HostTensor to_row_major(const HostTensor& column_major) {
  const std::vector<int64_t>& shape = column_major.shape();
  const int bytes = unit_bytes(column_major.type());
  HostTensor result(column_major.type(), shape);
  for (int64_t from = 0; from < result.element_count(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int64_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(result.data() + to * bytes, column_major.data() + from * bytes, bytes);
  }
  return result;
}

}  // namespace

ElementType npy_type(ElementType type) {
  if (type == ElementType::BF16) return ElementType::F32;
  return is_packed(type) || is_narrow_float(type) ? ElementType::U8 : type;
}

std::string numpy_name(ElementType type) { return std::string(numpy_type(type).name); }

HostTensor read_npy(std::istream& file, const std::string& name) {
  try {
    const Header header = read_header(file);
    check_length(file, header);
    HostTensor tensor(header.type, header.shape);
    if (!file.read(reinterpret_cast<char*>(tensor.data()), static_cast<std::streamsize>(tensor.byte_count()))) {
      damaged("it is cut short");
    }
    const int bytes = unit_bytes(header.type);
    for (size_t at = 0; header.big_endian && at < tensor.byte_count(); at += bytes) {
      std::reverse(tensor.data() + at, tensor.data() + at + bytes);
    }
    return header.fortran_order ? to_row_major(tensor) : tensor;
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}: {}", name, error.what()));
  }
}

HostTensor read_npy(const std::string& path) {
  std::ifstream file = open_input(path);
  return read_npy(file, path);
}

void write_npy(const std::string& path, const HostTensor& tensor) {
  const std::vector<int64_t>& shape = tensor.shape();
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   unit_bytes(tensor.type()) == 1 ? '|' : '<', numpy_type(tensor.type()).code,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // NumPy pads the header so that the data starts at a multiple of 64.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  write_file(path,
             {kMagic, version_and_length, header, {reinterpret_cast<const char*>(tensor.data()), tensor.byte_count()}});
}

}  // namespace tilewright::tuner
