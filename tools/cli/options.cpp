#include "tools/cli/options.hpp"

#include <CLI/CLI.hpp>

#include "ir/spelling.hpp"

namespace kernsmith::cli {
namespace {

/// CLI11 says only that a word was not expected.
std::string describe_unknown_word(const CLI::App& app, const std::string& word) {
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
    const std::string name = word.substr(0, word.find('='));
    return "unknown option " + ir::quote(name) + ir::did_you_mean(name, known);
  }
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  return (known.empty() ? "unexpected argument " : "unknown command ") + ir::quote(word) +
         ir::did_you_mean(word, known);
}

}  // namespace

Option Option::required() { return Option(option_->required()); }

Option Option::choices(const std::vector<std::string>& values) {
  return Option(option_->check(CLI::IsMember(values).description(""))->type_name(CLI::detail::join(values, "|")));
}

void Options::describe(const std::string& summary, const std::vector<std::string>& examples) {
  app_.description(summary);
  app_.footer("Examples:\n  " + CLI::detail::join(examples, "\n  "));
}

void Options::version(const std::string& text) {
  app_.set_version_flag("--version", text, "Print the version and exit");
}

Options Options::subcommand(const std::string& name, std::function<void()> chosen) {
  return Options(*app_.require_subcommand(1)->add_subcommand(name)->group("Commands")->callback(std::move(chosen)));
}

void Options::flag(const std::string& names, bool& target, const std::string& help) {
  app_.add_flag(names, target, help);
}

Option Options::add(const std::string& names, const std::string& value, std::string& target, const std::string& help) {
  return Option(app_.add_option(names, target, help)->type_name(value));
}

Option Options::add(const std::string& names, const std::string& value, std::vector<std::string>& target,
                    const std::string& help) {
  const bool is_positional = !names.starts_with('-');
  return Option(app_.add_option(names, target, help)->type_name(value)->allow_extra_args(is_positional));
}

Option Options::add(const std::string& names, const std::string& value, std::int64_t& target, const std::string& help) {
  return Option(app_.add_option(names, target, help)->type_name(value));
}

Option Options::add(const std::string& names, const std::string& value, double& target, const std::string& help) {
  return Option(app_.add_option(names, target, help)->type_name(value));
}

bool parse_options(const std::string& program, const std::vector<std::string>& words,
                   const std::function<void(Options&)>& declare) {
  CLI::App app("", program);
  app.get_formatter()->column_width(32);
  Options options(app);
  declare(options);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
    return true;
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return false;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    const CLI::App& command = chosen.empty() ? app : *chosen.front();
    const std::vector<std::string> unknown = app.remaining(true);
    throw UsageError(unknown.empty() ? error.what() : describe_unknown_word(command, unknown.front()));
  }
}

}  // namespace kernsmith::cli
