#include "tools/arrays/output_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include <fmt/core.h>

#include <kernsmith/error.hpp>

#include "tools/arrays/npy.hpp"

namespace kernsmith::tools {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, int error) {
  throw FileError(fmt::format("{}: cannot be written: {}", path.string(), std::generic_category().message(error)));
}

/// Writes to the open file and closes it. Gives 0, or the error.
int write_and_close(int file, const std::vector<std::string_view>& pieces) {
  int error = 0;
  for (std::string_view piece : pieces) {
    while (!piece.empty() && error == 0) {
      const ssize_t written = ::write(file, piece.data(), piece.size());
      if (written >= 0) piece.remove_prefix(written);
      if (written < 0 && errno != EINTR) error = errno;
    }
  }
  return ::close(file) != 0 && error == 0 ? errno : error;
}

}  // namespace

OutputFiles::~OutputFiles() {
  std::error_code ignored;
  for (const Staged& file : staged_) fs::remove(file.temporary, ignored);
}

void OutputFiles::add(const fs::path& path, const std::vector<std::string_view>& pieces) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  const bool exists = fs::exists(old);
  int file = -1;
  if (exists && !fs::is_regular_file(old)) {
    file = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (exists && ::access(path.c_str(), W_OK) != 0) cannot_write(path, errno);
    // Through a symbolic link, it is the file behind it that changes.
    const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
    if (error) cannot_write(path, error.value());
    if (std::ranges::find(staged_, target, &Staged::target) != staged_.end()) {
      throw FileError(path.string() + ": is named for two outputs");
    }
    const fs::path temporary = target.parent_path() / fmt::format(".kernsmith-{:08x}.tmp", std::random_device()());
    file = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) staged_.push_back({temporary, target});
    if (file >= 0 && exists) fs::permissions(temporary, old.permissions(), error);
  }
  if (file < 0) cannot_write(path, errno);
  if (const int failure = write_and_close(file, pieces); failure != 0) cannot_write(path, failure);
}

void OutputFiles::add_npy(const fs::path& path, const Array& array) {
  if (array.type == Type::BF16) return add_npy(path, cast(array, Type::F32));
  add(path,
      {npy_header(array.type, array.shape), {reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size()}});
}

void OutputFiles::commit() {
  for (const Staged& file : staged_) {
    if (::rename(file.temporary.c_str(), file.target.c_str()) != 0) cannot_write(file.target, errno);
  }
  staged_.clear();
}

}  // namespace kernsmith::tools
