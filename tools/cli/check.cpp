#include "tools/cli/command.hpp"
#include "tools/cli/source.hpp"

namespace kernsmith::cli {
namespace {

class Check : public Command {
 public:
  void declare(Options& options) override {
    options.describe("Verify a kernel file; print nothing if it is right",
                     {"kernsmith check matmul.kir -D TILE=8", "kernsmith check matmul.kir --diagnostics json"});
    source_.declare(options);
  }

  [[nodiscard]] bool uses_runtime() const override { return false; }

  int run() override {
    static_cast<void>(source_.choice.named_or_all(source_.load()));
    return 0;
  }

 private:
  SourceOptions source_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<Check>(); }

}  // namespace kernsmith::cli
