#include <unistd.h>

#include <iostream>

#include "backends/cuda/ptx.hpp"
#include "codegen/cpu/host_code.hpp"
#include "tools/arrays/output_files.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/launch.hpp"
#include "tools/cli/stats.hpp"

namespace kernsmith::cli {
namespace {

class Compile : public Command {
 public:
  void declare(Options& options) override {
    options.describe("Compile kernels to source text or machine code; no device is needed",
                     {"kernsmith compile saxpy.kir --target cuda",
                      "kernsmith compile matmul.kir --target cubin --arch sm_90 -D T=f64 -o matmul.cubin",
                      "kernsmith compile stencil.kir --target asm --arch avx2 --remarks"});
    source_.declare(options);
    options.add("--target", "", target_, "What to make; llvm, asm and obj are the CPU's code")
        .choices({"cuda", "opencl", "ptx", "cubin", "llvm", "asm", "obj"})
        .required();
    options.add("-o,--output", "FILE", output_, "Write here, not to standard output");
    code_.declare(options);
    options.flag("--general", general_, "Make code for any launch: overlapping, unaligned, strided or huge buffers");
    options.flag("--dump-passes", dump_passes_, "Show the IR after each pass that changes it, on standard error");
    options.flag("--remarks", remarks_, "Say, by line, what stays slow, on standard error");
    options.flag("--stats", stats_, "Show registers, spills, shared memory and occupancy on CUDA, on standard error");
  }

  [[nodiscard]] bool uses_runtime() const override { return false; }

  int run() override {
    const bool to_terminal = writes_to_standard_output() && ::isatty(STDOUT_FILENO) != 0;
    if (to_terminal && (target_ == "cubin" || target_ == "obj")) {
      throw UsageError("--target " + target_ + " is not text: give -o FILE");
    }
    if (stats_ && target_ != "cuda" && target_ != "ptx" && target_ != "cubin") {
      throw UsageError("--stats needs --target cuda, ptx or cubin");
    }
    const std::vector<Kernel> kernels = source_.choice.named_or_all(source_.load());
    if (kernels.empty()) throw ArgumentError(source_.file + " has no kernel to compile");
    const std::string code = generate(kernels).code;
    if (stats_) std::cerr << stats_table(kernel_stats(kernels, code_.compile_options(), {generate_options().variant}));

    tools::OutputFiles files;
    if (writes_to_standard_output()) {
      std::cout << code;
    } else {
      files.add(output_, {code});
    }
    files.commit();
    return 0;
  }

 private:
  [[nodiscard]] bool writes_to_standard_output() const { return output_.empty() || output_ == "-"; }

  [[nodiscard]] GenerateOptions generate_options() const {
    GenerateOptions options{.line_info = code_.line_info};
    if (general_) options.variant = Variant::general();
    if (dump_passes_) {
      options.after_pass = [](std::string_view pass, std::string_view ir) {
        std::cerr << "// ---- " << pass << " ----\n" << ir << '\n';
      };
    }
    if (remarks_) options.remark = [](const Diagnostic& remark) { std::cerr << remark.to_string() << '\n'; };
    return options;
  }

  [[nodiscard]] codegen::Generated generate(const std::vector<Kernel>& kernels) const {
    using codegen::HostFormat;
    const GenerateOptions options = generate_options();
    if (target_ == "cuda") return codegen::cuda_source(kernels, options);
    if (target_ == "opencl") return codegen::opencl_source(kernels, options);
    if (target_ == "ptx") return cuda::ptx_code(kernels, code_.compile_options(), options);
    if (target_ == "cubin") return cuda::cubin_code(kernels, code_.compile_options(), options);
    if (target_ == "llvm") return codegen::host_code(kernels, options, code_.arch, HostFormat::LlvmIr);
    if (target_ == "asm") return codegen::host_code(kernels, options, code_.arch, HostFormat::Assembly);
    if (target_ == "obj") return codegen::host_code(kernels, options, code_.arch, HostFormat::Object);
    throw InternalError("no code generator for --target " + target_);
  }

  SourceOptions source_;
  CodeOptions code_;
  std::string target_;
  std::string output_;
  bool general_ = false;
  bool dump_passes_ = false;
  bool remarks_ = false;
  bool stats_ = false;
};

}  // namespace

std::unique_ptr<Command> make_compile_command() { return std::make_unique<Compile>(); }

}  // namespace kernsmith::cli
