#include "backends/opencl/describe.hpp"

#include <ostream>

#include <fmt/core.h>

#include <kernsmith/opencl.hpp>

namespace kernsmith {
namespace {

using opencl::describe;
using opencl::name_of;

void write(std::ostream& out, const std::string& text) { out.write(text.data(), std::ssize(text)); }

/// A title, and under it the facts. The further lines of a value line up with its first.
void section(std::ostream& out, std::size_t depth, const std::string& title, const opencl::Facts& facts = {}) {
  constexpr std::size_t value_column = 32;
  const std::string indent(2 * depth, ' ');
  std::string text = indent + title + '\n';
  for (const auto& [label, value] : facts) {
    text += fmt::format("{:<{}} ", indent + "  " + label, value_column - 1);
    for (const char letter : value)
      text += letter == '\n' ? '\n' + std::string(value_column, ' ') : std::string{letter};
    text += '\n';
  }
  write(out, text);
}

template <class Handle>
void device_sections(std::ostream& out, Handle handle) {
  for (cl_device_id device : opencl::devices_of(handle))
    section(out, 1, "On " + name_of(device), describe(handle, device));
}

}  // namespace

void OpenCLPrinter::print_platforms(bool verbose) const {
  const std::vector<cl::Platform> platforms = opencl::platforms();
  if (platforms.empty()) section(*out_, 0, "There is no OpenCL platform.");
  for (const cl::Platform& platform : platforms) {
    print(platform);
    const std::vector<cl::Device> devices = opencl::devices_of(platform);
    if (devices.empty()) section(*out_, 1, "It has no device.");
    for (const cl::Device& device : devices)
      section(*out_, 1, "Device " + name_of(device()), describe(device(), verbose));
  }
}

void OpenCLPrinter::print_handle(cl_platform_id platform) const {
  if (platform == nullptr) return section(*out_, 0, "Platform: null");
  section(*out_, 0, "Platform " + name_of(platform), describe(platform));
}

void OpenCLPrinter::print_handle(cl_device_id device, bool verbose) const {
  if (device == nullptr) return section(*out_, 0, "Device: null");
  section(*out_, 0, "Device " + name_of(device), describe(device, verbose));
}

void OpenCLPrinter::print_handle(cl_context context) const {
  if (context == nullptr) return section(*out_, 0, "Context: null");
  section(*out_, 0, "Context", describe(context));
}

void OpenCLPrinter::print_handle(cl_program program) const {
  if (program == nullptr) return section(*out_, 0, "Program: null");
  section(*out_, 0, "Program", describe(program));
  device_sections(*out_, program);
}

void OpenCLPrinter::print_handle(cl_kernel kernel) const {
  if (kernel == nullptr) return section(*out_, 0, "Kernel: null");
  section(*out_, 0, "Kernel " + name_of(kernel), describe(kernel));
  device_sections(*out_, kernel);
}

void OpenCLPrinter::print_handle(cl_mem memory) const {
  if (memory == nullptr) return section(*out_, 0, "Memory object: null");
  section(*out_, 0, "Memory object", describe(memory));
}

void OpenCLPrinter::print_source_of(cl_program program) const {
  if (program == nullptr) return section(*out_, 0, "Program: null");
  const std::string source = opencl::source_of(program);
  write(*out_, source.ends_with('\n') ? source : source + '\n');
}

}  // namespace kernsmith
