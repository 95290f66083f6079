// SPDX-License-Identifier: GPL-2.0
#include "ibtrsctl/cli.h"

#include "ibtrs/text.h"
#include "ibtrsctl/command.h"
#include "ibtrsctl/json.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

/// Turns the command definitions into CLI11's, and a command line into one of them.
class Parser {
public:
    Parser() : root_(std::string(program_summary), "ibtrsctl") {
        // With a limit of one, a session may be named like a command.
        root_.require_subcommand(0, 1);
        root_.allow_extras();
        root_.set_version_flag("--version", "ibtrsctl " IBTRS_VERSION, "Print the version.");
        root_.footer("Each command has a --help. The manual is ibtrsctl(8).");
        add_parameters(root_, global_options());
        for (const Command &command : commands()) {
            add_command(command);
        }
    }

    /// Null if the line asked for help or the version, which is then printed.
    const Command *parse(std::vector<std::string> words, std::ostream &out) {
        std::ranges::reverse(words);
        try {
            root_.parse(words);
        } catch (const CLI::Success &request) {
            root_.exit(request, out, out);
            return nullptr;
        } catch (const CLI::ParseError &error) {
            refuse_extras();
            refuse(fmt::format("is used wrongly: {}", error.what()));
        }
        refuse_extras();
        const auto found = commands_.find(chosen());
        if (found == commands_.end()) {
            refuse("needs a command");
        }
        return found->second;
    }

    const Arguments &arguments() const { return arguments_; }

private:
    void add_command(const Command &command) {
        CLI::App *parent = &root_;
        if (const std::string group = command.group(); !group.empty()) {
            if (!groups_.contains(group)) {
                groups_[group] = root_.add_subcommand(group, std::string(group_summary(group)));
                add_parameters(*groups_[group], global_options());
            }
            parent = groups_[group];
        }
        CLI::App *app = parent->add_subcommand(command.verb(), command.summary);
        app->footer(fmt::format("{}\n\nExample: ibtrsctl {} {}", wrapped(command.description, 80),
                                command.name, command.example));
        add_parameters(*app, command.parameters);
        add_parameters(*app, global_options());
        commands_[app] = &command;
    }

    void add_parameters(CLI::App &app, const std::vector<Parameter> &parameters) {
        for (const Parameter &parameter : parameters) {
            const auto store = [this, &parameter](const CLI::results_t &values) {
                arguments_.set(parameter.name, values);
                return true;
            };
            CLI::Option *option = app.add_option(parameter.name, store, parameter.help);
            option->required(parameter.required)->type_name(parameter.value);
            if (parameter.is_flag()) {
                option->expected(0)->disable_flag_override()->take_last();
            } else if (parameter.repeats) {
                option->take_all();
            }
        }
    }

    const CLI::App *chosen() const {
        const CLI::App *app = &root_;
        while (!app->get_subcommands().empty()) {
            app = app->get_subcommands().front();
        }
        return app;
    }

    void refuse_extras() const {
        for (const std::string &word : root_.remaining(true)) {
            if (word != "--") {
                const char *kind = word.starts_with('-')          ? "has no option"
                                   : commands_.contains(chosen()) ? "has no use for"
                                                                  : "has no command";
                refuse(fmt::format("{} {}", kind, ibtrs::in_quotes(word)));
            }
        }
    }

    [[noreturn]] void refuse(const std::string &cause) const {
        const CLI::App *app = chosen();
        if (const auto found = commands_.find(app); found != commands_.end()) {
            throw Error(Failure::invalid, found->second->name, cause,
                        "Usage: ibtrsctl " + found->second->synopsis());
        }
        std::vector<std::string> names;
        for (const CLI::App *below : app->get_subcommands({})) {
            names.push_back(below->get_name());
        }
        throw Error(Failure::invalid, app->get_name(), cause,
                    fmt::format("Give one of {}. See --help.", fmt::join(names, ", ")));
    }

    CLI::App root_;
    std::map<std::string, CLI::App *> groups_;
    std::map<const CLI::App *, const Command *> commands_;
    Arguments arguments_;
};

int report_failure(const Error &error, bool json, const Environment &environment,
                   const std::optional<Context> &context) {
    if (json && environment.out) {
        environment.out << to_json(ErrorReport{details_of(error)},
                                   context ? context->warnings() : std::vector<std::string>{},
                                   Layout::one_line)
                        << std::flush;
    } else {
        environment.err << fmt::format("ibtrsctl: {}\n{}\n", ibtrs::printable(error.what()),
                                       ibtrs::printable(error.next_step));
    }
    return static_cast<int>(error.failure);
}

} // namespace

int run(const std::vector<std::string> &words, const Environment &environment) {
    // Found by hand, so that a line that cannot be parsed is also refused in JSON.
    const auto options_end = std::ranges::find(words, "--");
    const bool json = std::find(words.begin(), options_end, "--json") != options_end;
    std::optional<Context> context;
    try {
        Parser parser;
        const Command *command = parser.parse(words, environment.out);
        if (command == nullptr) {
            return 0;
        }
        command->run(context.emplace(environment, parser.arguments()));
        return context->exit_status;
    } catch (const Error &error) {
        return report_failure(error, json, environment, context);
    } catch (const std::exception &unexpected) {
        return report_failure({Failure::failed, "the command",
                               fmt::format("stopped unexpectedly: {}", unexpected.what()),
                               "Unless memory ran out, this is a bug: please report it."},
                              json, environment, context);
    }
}

} // namespace ibtrsctl
