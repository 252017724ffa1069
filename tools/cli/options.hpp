#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <kernsmith/error.hpp>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace kernsmith::cli {

/// The command line itself is wrong, so the exit status is 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// One option of a command.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required();
  Option choices(const std::vector<std::string>& values);

 private:
  CLI::Option* option_;
};

/// Where a command declares its options. This is the part of CLI11 that commands use, so that its headers, which are
/// slow to compile, stay in one file.
///
/// `names` is "-o,--output" for an option, and "FILE" for a positional argument. `value` is what the help calls the
/// option's value. An option that fills a vector may be repeated.
class Options {
 public:
  explicit Options(CLI::App& app) : app_(app) {}

  /// The line that the list of commands shows, and the examples at the end of the command's own help.
  void describe(const std::string& summary, const std::vector<std::string>& examples);

  void version(const std::string& text);
  /// The options of a subcommand, of which a command line must name one. `chosen` is called if it is this one.
  Options subcommand(const std::string& name, std::function<void()> chosen);

  void flag(const std::string& names, bool& target, const std::string& help);
  Option add(const std::string& names, const std::string& value, std::string& target, const std::string& help);
  Option add(const std::string& names, const std::string& value, std::vector<std::string>& target,
             const std::string& help);
  Option add(const std::string& names, const std::string& value, std::int64_t& target, const std::string& help);
  Option add(const std::string& names, const std::string& value, double& target, const std::string& help);

 private:
  CLI::App& app_;
};

/// Parses the words of a command line, without the program's name. Gives false if it has answered `--help` or
/// `--version`. Throws UsageError.
bool parse_options(const std::string& program, const std::vector<std::string>& words,
                   const std::function<void(Options&)>& declare);

}  // namespace kernsmith::cli
