#include "tools/arrays/npy.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <sstream>

#include <fmt/core.h>

#include <kernsmith/error.hpp>

#include "ir/spelling.hpp"

namespace kernsmith::tools {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = std::size_t{1} << 20;
constexpr std::size_t most_axes = 64;  // NumPy's own limit

constexpr std::pair<std::string_view, Type> type_codes[] = {
    {"b1", Type::Bool}, {"i1", Type::I8},  {"i2", Type::I16}, {"i4", Type::I32}, {"i8", Type::I64}, {"u1", Type::U8},
    {"u2", Type::U16},  {"u4", Type::U32}, {"u8", Type::U64}, {"f2", Type::F16}, {"f4", Type::F32}, {"f8", Type::F64},
};

struct Header {
  Type type = Type::F32;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
};

[[noreturn]] void refuse(const std::string& name, const std::string& cause) { throw FileError(name + ": " + cause); }

/// Reads the Python dictionary at the start of the file, such as
/// `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& name) : rest_(text), name_(name) {}

  Header parse() {
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted_text();
      if (std::erase(missing, key) == 0) damaged("an unknown or repeated key, " + ir::quote(key.substr(0, 40)));
      expect(":");
      if (key == "descr") element_type();
      if (key == "fortran_order") axis_order();
      if (key == "shape") shape();
      if (!next_is("}")) expect(",");
    }
    if (!missing.empty()) damaged("no " + ir::quote(missing.front()));
    return header_;
  }

 private:
  [[noreturn]] void damaged(const std::string& finding) const {
    refuse(name_, "the .npy header is damaged: it has " + finding);
  }

  [[noreturn]] void unsupported(const std::string& elements) const {
    refuse(name_, fmt::format("holds {}; only bool, integers and floats of up to 64 bits can be read", elements));
  }

  bool next_is(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    return rest_.starts_with(token);
  }

  bool take(std::string_view token) {
    if (!next_is(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged(fmt::format("no '{}' where one belongs", token));
  }

  std::string_view quoted_text() {
    const std::string_view quote = next_is("\"") ? "\"" : "'";
    expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void element_type() {
    if (next_is("[")) unsupported("records (a structured array)");
    const std::string_view description = quoted_text();
    std::string_view code = description;
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (const auto& [known, type] : type_codes) {
      if (code != known) continue;
      header_.type = type;
      return;
    }
    constexpr std::pair<char, std::string_view> kinds[] = {
        {'c', "complex numbers"}, {'O', "Python objects"}, {'U', "strings"},         {'S', "strings"},
        {'M', "dates"},           {'m', "time spans"},     {'f', "extended floats"}, {'V', "raw bytes"},
    };
    const auto* kind = std::ranges::find_if(kinds, [&](const auto& entry) { return code.starts_with(entry.first); });
    unsupported(fmt::format("{} ({})", kind == std::end(kinds) ? "elements of an unknown type" : kind->second,
                            ir::quote(description.substr(0, 40))));
  }

  void axis_order() {
    header_.column_major = take("True");
    if (!header_.column_major) expect("False");
  }

  void shape() {
    expect("(");
    while (!take(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) damaged("a size that is not a whole number from 0 to 2^63 - 1");
      if (header_.shape.size() == most_axes) damaged(fmt::format("more than {} axes", most_axes));
      header_.shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 wrote long integers so.
      if (!next_is(")")) expect(",");
    }
  }

  std::string_view rest_;
  const std::string& name_;
  Header header_;
};

/// Up to `count` bytes. Memory is taken as they arrive, so a header cannot claim more than the stream holds.
template <class Bytes>
Bytes read_up_to(std::istream& in, std::size_t count, std::size_t first_piece = std::size_t{1} << 20) {
  Bytes bytes;
  while (in && bytes.size() < count) {
    const std::size_t had = bytes.size();
    bytes.resize(std::min(count, std::max(first_piece, 2 * had)));
    in.read(reinterpret_cast<char*>(&bytes[had]), static_cast<std::streamsize>(bytes.size() - had));
    bytes.resize(had + in.gcount());
  }
  return bytes;
}

Header read_header(std::istream& in, const std::string& name) {
  const auto start = read_up_to<std::string>(in, magic.size());
  if (start.empty()) refuse(name, "is empty, so it is not a .npy file");
  if (start.starts_with("PK"))
    refuse(name, "is a zip archive (.npz), not a .npy file; write one array with numpy.save");
  if (!magic.starts_with(start)) refuse(name, "is not a .npy file: it does not start as those of numpy.save do");

  const auto read_part = [&](std::size_t count) {
    auto part = read_up_to<std::string>(in, count);
    if (part.size() < count) refuse(name, "is cut off (truncated) inside its .npy header");
    return part;
  };
  const int version = static_cast<unsigned char>(read_part(2)[0]);
  if (version < 1 || version > 3) refuse(name, fmt::format("has .npy version {}; 1, 2 and 3 are known", version));
  const std::string length_bytes = read_part(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > longest_header) refuse(name, fmt::format("the .npy header is damaged: it claims {} bytes", length));
  return HeaderParser(read_part(length), name).parse();
}

Array to_row_major(const Array& column_major) {
  const Shape& shape = column_major.shape;
  const std::size_t width = size_of(column_major.type);
  Shape strides(shape.size(), 1);
  for (std::size_t axis = 1; axis < shape.size(); ++axis) strides[axis] = strides[axis - 1] * shape[axis - 1];

  Array result = Array::zeros(column_major.type, shape);
  Shape indices(shape.size());
  std::int64_t from = 0;
  for (std::size_t to = 0; to < result.size(); ++to) {
    std::memcpy(&result.bytes[to * width], &column_major.bytes[from * width], width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++indices[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      indices[axis] = 0;
    }
  }
  return result;
}

/// `stream_size` is unknown for a pipe.
Array read_stream(std::istream& in, const std::string& name, std::optional<std::uintmax_t> stream_size) {
  const Header header = read_header(in, name);
  const std::string claim = fmt::format("{}{}", to_string(header.type), shape_text(header.shape));
  const std::optional<std::int64_t> size = byte_count(header.type, header.shape);
  if (!size) refuse(name, fmt::format("its header claims {}, which is too large for any file", claim));
  const auto require = [&](std::uintmax_t held) {
    if (held >= static_cast<std::uintmax_t>(*size)) return;
    refuse(name, fmt::format("is cut off (truncated): its header claims {}, which takes {} bytes, but only {} follow",
                             claim, *size, held));
  };

  Array array{header.type, header.shape, {}};
  if (stream_size) require(*stream_size - static_cast<std::uintmax_t>(in.tellg()));
  using Bytes = std::vector<std::byte>;
  array.bytes = stream_size ? read_up_to<Bytes>(in, *size, *size) : read_up_to<Bytes>(in, *size);
  require(array.bytes.size());

  if (header.big_endian) {
    const auto width = static_cast<std::ptrdiff_t>(size_of(array.type));
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += width) std::reverse(at, at + width);
  }
  if (header.column_major && array.shape.size() > 1 && !array.bytes.empty()) return to_row_major(array);
  return array;
}

}  // namespace

Array read_npy(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) refuse(path.string(), "is a folder, not a .npy file");
  std::ifstream in(path, std::ios::binary);
  if (!in) refuse(path.string(), "cannot be read: " + std::generic_category().message(errno));
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  return read_stream(in, path.string(), error ? std::nullopt : std::optional(size));
}

Array decode_npy(std::string_view bytes, const std::string& name) {
  std::istringstream in{std::string(bytes)};
  return read_stream(in, name, bytes.size());
}

std::string npy_header(Type type, const Shape& shape) {
  const auto* code = std::ranges::find(type_codes, type, &std::pair<std::string_view, Type>::second);
  if (code == std::end(type_codes)) throw InternalError(fmt::format(".npy has no type for {}", to_string(type)));
  std::string sizes = shape_text(shape);
  sizes = sizes.substr(1, sizes.size() - 2) + (shape.size() == 1 ? "," : "");
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 size_of(type) == 1 ? '|' : '<', code->first, sizes);
  // The magic, the version and the length come first, and the elements start at a multiple of 64 bytes.
  const std::size_t preamble = magic.size() + 4;
  text.append(63 - (preamble + text.size()) % 64, ' ');
  text += '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(text.size() & 0xFF) +
         static_cast<char>(text.size() >> 8) + text;
}

}  // namespace kernsmith::tools
