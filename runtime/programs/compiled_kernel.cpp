#include <kernsmith/compiled_kernel.hpp>

#include "runtime/device_state.hpp"
#include "runtime/files.hpp"
#include "runtime/memory/view.hpp"
#include "runtime/native.hpp"
#include "runtime/programs/program.hpp"

namespace kernsmith {

LinkInput LinkInput::load(const std::filesystem::path& path) {
  constexpr std::size_t most_bytes = std::size_t{1} << 30;
  return {path.string(), runtime::read_file(path, most_bytes)};
}

runtime::Program& CompiledKernel::program() const {
  runtime::Program& program = runtime::require(program_, "CompiledKernel");
  device_->check_process();
  return program;
}

Device CompiledKernel::device() const { return Device(program().device().shared_from_this()); }

const Kernel& CompiledKernel::kernel() const { return runtime::require(program_, "CompiledKernel").kernel(); }

void CompiledKernel::run(std::span<const Argument> arguments, const std::optional<Dim3>& grid) const {
  const std::shared_ptr<const runtime::Plan> plan = program().plan({arguments, grid});
  runtime::DeviceState::Borrowed(*device_)->launch(*plan, arguments);
}

std::vector<Argument> CompiledKernel::complete(const NamedArguments& given) const {
  return program().default_candidate().checker().complete(given, device());
}

const runtime::Executable& runtime::executable_of(const CompiledKernel& kernel) {
  return *kernel.program().default_candidate().load({})->executable;
}

CompiledKernel runtime::load_precompiled(const Device& device, const Kernel& kernel, std::vector<Binary> binaries,
                                         const CompileOptions& options) {
  auto program = std::make_shared<PlainProgram>(device.state(), kernel, options, std::move(binaries));
  program->load({});
  return {device.state().shared_from_this(), std::move(program)};
}

}  // namespace kernsmith
