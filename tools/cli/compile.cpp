#include <unistd.h>

#include <iostream>

#include "backends/cuda/ptx.hpp"
#include "codegen/cpu/host_code.hpp"
#include "ir/syntax/edits.hpp"
#include "runtime/manifest_writer.hpp"
#include "tools/arrays/output_files.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/launch.hpp"
#include "tools/cli/stats.hpp"

namespace kernsmith::cli {
namespace {

std::string escaped_for_make(const std::string& path) {
  std::string text;
  for (const char c : path) {
    if (c == ' ' || c == '#') text += '\\';
    if (c == '$') text += '$';
    text += c;
  }
  return text;
}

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
    options.add("--manifest", "FILE", manifest_, "With -o: also write the JSON that says how to launch the code");
    options.add("--depfile", "FILE", depfile_, "With -o: also write the sources as a rule for Make or Ninja");
    code_.declare(options);
    options.flag("--general", general_, "Make code for any launch: overlapping, unaligned, strided or huge buffers");
    options.flag("--dump-passes", dump_passes_, "Show the IR after each pass that changes it, on standard error");
    options.flag("--remarks", remarks_, "Say, by line, what stays slow on the CPU, on standard error");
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
    if (writes_to_standard_output() && !(manifest_.empty() && depfile_.empty())) {
      throw UsageError("--manifest and --depfile need -o FILE");
    }
    if (target_ == "obj" && !manifest_.empty()) name_native_arch();
    const Module module = source_.load();
    const std::vector<Kernel> kernels = source_.choice.named_or_all(module);
    if (kernels.empty()) throw ArgumentError(source_.file + " has no kernel to compile");
    const codegen::Generated generated = generate(kernels);
    if (stats_) std::cerr << stats_table(kernel_stats(kernels, code_.compile_options(), {generate_options().variant}));

    tools::OutputFiles files;
    if (writes_to_standard_output()) {
      std::cout << generated.code;
    } else {
      files.add(output_, {generated.code});
    }
    if (!manifest_.empty()) files.add(manifest_, {manifest(module, generated)});
    if (!depfile_.empty()) files.add(depfile_, {make_rule(module)});
    files.commit();
    return 0;
  }

 private:
  [[nodiscard]] bool writes_to_standard_output() const { return output_.empty() || output_ == "-"; }

  /// The machine that loads the code must be able to tell whether it can run it, which "native" does not say.
  void name_native_arch() {
    for (const char* arch : {"avx512", "avx2", "x86-64", "aarch64"}) {
      if ((code_.arch.empty() || code_.arch == "native") && codegen::host_can_run(arch)) code_.arch = arch;
    }
  }

  [[nodiscard]] std::string manifest(const Module& module, const codegen::Generated& generated) const {
    namespace fs = std::filesystem;
    const std::string& name = source_.choice.name;
    return runtime::write_manifest(
        {name.empty() ? module : syntax::with_only_kernel(module, name), generated.kernels, target_, code_.arch,
         fs::proximate(fs::absolute(output_), fs::absolute(manifest_).parent_path()), generated.code});
  }

  [[nodiscard]] std::string make_rule(const Module& module) const {
    std::string rule = escaped_for_make(output_) + ":";
    if (source_.file != "-") rule += " " + escaped_for_make(source_.file);
    for (const std::filesystem::path& file : module.imported_files()) rule += " " + escaped_for_make(file);
    return rule + "\n";
  }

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
  std::string manifest_;
  std::string depfile_;
  bool general_ = false;
  bool dump_passes_ = false;
  bool remarks_ = false;
  bool stats_ = false;
};

}  // namespace

std::unique_ptr<Command> make_compile_command() { return std::make_unique<Compile>(); }

}  // namespace kernsmith::cli
