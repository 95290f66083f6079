// SPDX-License-Identifier: GPL-2.0
#include "generate.h"
#include "ibtrsctl/command.h"

#include <fmt/format.h>

#include <algorithm>

namespace ibtrsctl {
namespace {

/// Defines _ibtrsctl_names for both shells. It uses $root and $session of its caller.
constexpr std::string_view names_function = R"sh(
_ibtrsctl_list() {
	local folder
	for folder; do
		command ls -- "$folder" 2>/dev/null
	done
}

_ibtrsctl_names() {
	local top=$root/kernel
	case $1 in
	sessions) _ibtrsctl_list "$top/ibtrs_client" "$top/ibtrs_server" ;;
	paths) _ibtrsctl_list "$top/ibtrs_client/$session/paths" "$top/ibtrs_server/$session/paths" ;;
	exports) _ibtrsctl_list "$top/ibnbd_server/exports" ;;
	devices) _ibtrsctl_list "$root/block" | command grep '^ibnbd' ;;
	esac
}
)sh";

constexpr std::string_view bash_function = R"sh(
_ibtrsctl() {
	local root=/sys session='' command='' option='' offer='' line word words current name
	local count=0 options=() valued=()
	# Bash would split a word at the : and @ that the names of paths contain.
	line=${COMP_LINE:0:COMP_POINT}
	read -ra words <<<"$line"
	[[ $line == *[[:space:]] ]] && words+=('')
	current=${words[-1]}
	_ibtrsctl_options
	for word in "${words[@]:1:${#words[@]}-2}"; do
		if [[ $option ]]; then
			[[ $option == --sysfs-root ]] && root=$word
			option=''
		elif [[ $word == --sysfs-root=* ]]; then
			root=${word#*=}
		elif [[ $word == -* ]]; then
			[[ " ${valued[*]} " == *" $word "* ]] && option=$word
		elif _ibtrsctl_is_command "${command:+$command }$word"; then
			command=${command:+$command }$word
			_ibtrsctl_options
		elif ((++count == 1)); then
			session=$word
		fi
	done
	if [[ ! $option && $current == -* ]]; then
		offer="words ${options[*]} ${valued[*]}"
	else
		_ibtrsctl_offer "${option:-$((count + 1))}"
	fi

	COMPREPLY=()
	# Bash replaces only what follows the last of its own separators.
	local kept=${current%"${current##*["$COMP_WORDBREAKS"]}"}
	[[ $kept == *@ ]] && kept=${kept%@}
	while IFS= read -r name; do
		[[ $name && $name == "$current"* ]] && COMPREPLY+=("${name#"$kept"}")
	done < <(case $offer in
		words*) tr ' ' '\n' <<<"${offer#words }" ;;
		hosts) compgen -A hostname ;;
		*) _ibtrsctl_names "$offer" ;;
		esac)
	[[ $offer != files ]] || compopt -o default
}

complete -F _ibtrsctl ibtrsctl
)sh";

constexpr std::string_view zsh_function = R"sh(
_ibtrsctl_objects() {
	local session=$line[1] expl
	local -a names=(${(f)"$(_ibtrsctl_names $1)"})
	_wanted $1 expl $1 compadd -a names
}

_ibtrsctl() {
	local root=/sys at=${words[(I)--sysfs-root]} joined=${words[(R)--sysfs-root=*]}
	((at)) && root=${(Q)words[at + 1]}
	[[ -n $joined ]] && root=${(Q)joined#*=}
	_ibtrsctl_top
}

_ibtrsctl "$@"
)sh";

struct MenuEntry {
    std::string word;
    std::string summary;
};

/// The words that may follow each group, and under "" those that may come first.
std::map<std::string, std::vector<MenuEntry>> menus() {
    std::map<std::string, std::vector<MenuEntry>> all;
    for (const Command &command : commands()) {
        const std::string group = command.group();
        if (!group.empty() && !all.contains(group)) {
            all[""].push_back({group, std::string(group_summary(group))});
        }
        all[group].push_back({command.verb(), command.summary});
    }
    return all;
}

std::string offer_name(Offer offer) {
    static const std::map<Offer, std::string> names{
        {Offer::nothing, ""},        {Offer::sessions, "sessions"}, {Offer::paths, "paths"},
        {Offer::exports, "exports"}, {Offer::devices, "devices"},   {Offer::hosts, "hosts"},
        {Offer::files, "files"}};
    return names.at(offer);
}

std::string bash_option_lists(const std::vector<Parameter> &parameters) {
    std::vector<std::string> flags;
    std::vector<std::string> valued;
    for (const Parameter &parameter : parameters) {
        if (parameter.is_option()) {
            (parameter.is_flag() ? flags : valued).push_back(parameter.name);
        }
    }
    return fmt::format("options+=({}) valued+=({})", fmt::join(flags, " "), fmt::join(valued, " "));
}

/// Cases for "<command>/<option or number of the argument>".
std::string bash_offers(const std::string &pattern, const std::vector<Parameter> &parameters) {
    std::string cases;
    int position = 0;
    for (const Parameter &parameter : parameters) {
        const std::string place =
            parameter.is_option() ? parameter.name : std::to_string(++position);
        const std::string offer = parameter.choices.empty()
                                      ? offer_name(parameter.offer)
                                      : fmt::format("words {}", fmt::join(parameter.choices, " "));
        if (!offer.empty()) {
            cases += fmt::format("\t{}/{}) offer='{}' ;;\n", pattern, place, offer);
        }
    }
    return cases;
}

/// For use in single quotes.
std::string zsh_escaped(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        if (std::string_view("[]:\\").find(letter) != std::string_view::npos) {
            escaped += '\\';
        }
        escaped += letter == '\'' ? "'\\''" : std::string(1, letter);
    }
    return escaped;
}

std::string zsh_action(const Parameter &parameter) {
    switch (parameter.offer) {
    case Offer::nothing:
        return parameter.choices.empty() ? " "
                                         : fmt::format("({})", fmt::join(parameter.choices, " "));
    case Offer::hosts:
    case Offer::files:
        return "_" + offer_name(parameter.offer);
    default:
        return fmt::format("{{_ibtrsctl_objects {}}}", offer_name(parameter.offer));
    }
}

std::string zsh_arguments(std::vector<Parameter> parameters) {
    parameters.insert(parameters.end(), global_options().begin(), global_options().end());
    std::string call = "\t_arguments -S '--help[Describe the command]'";
    for (const Parameter &parameter : parameters) {
        const std::string sentence = parameter.help.substr(0, parameter.help.find(". "));
        const std::string help =
            zsh_escaped(sentence.substr(0, sentence.find_last_not_of('.') + 1));
        std::string spec = fmt::format(":{}:{}", parameter.name, zsh_action(parameter));
        if (parameter.is_flag()) {
            spec = fmt::format("{}[{}]", parameter.name, help);
        } else if (parameter.is_option()) {
            spec = fmt::format("{}{}=[{}]:{}:{}", parameter.repeats ? "*" : "", parameter.name,
                               help, parameter.value, zsh_action(parameter));
        }
        call += fmt::format(" \\\n\t\t'{}'", spec);
    }
    return call;
}

std::string zsh_menu(const std::string &group, const std::vector<MenuEntry> &entries) {
    const std::string prefix = group.empty() ? "_ibtrsctl_top" : "_ibtrsctl_top_" + group;
    std::string function =
        fmt::format("\n{}() {{\n\tlocal context state state_descr line\n\tlocal -A opt_args\n"
                    "\tlocal -a commands=(\n",
                    prefix);
    for (const auto &[word, summary] : entries) {
        function += fmt::format("\t\t'{}:{}'\n", word, zsh_escaped(summary));
    }
    return function + fmt::format("\t)\n{} \\\n\t\t'(-):command:{{_describe command commands}}' "
                                  "'(-)*::argument:->rest' && return\n"
                                  "\t[[ $state == rest ]] && _call_function - {}_$words[1]\n}}\n",
                                  zsh_arguments({}), prefix);
}

} // namespace

std::string bash_completion() {
    std::string names;
    std::string option_cases;
    std::string offer_cases = bash_offers("*", global_options());
    for (const auto &[group, entries] : menus()) {
        std::string words;
        for (const MenuEntry &entry : entries) {
            words += " " + entry.word;
            names += fmt::format("\t'{}{}{}') ;;\n", group, group.empty() ? "" : " ", entry.word);
        }
        offer_cases += fmt::format("\t'{}'/1) offer='words{}' ;;\n", group, words);
    }
    for (const Command &command : commands()) {
        option_cases +=
            fmt::format("\t'{}') {} ;;\n", command.name, bash_option_lists(command.parameters));
        offer_cases += bash_offers("'" + command.name + "'", command.parameters);
    }
    return fmt::format("# SPDX-License-Identifier: GPL-2.0\n# {}\n# shellcheck shell=bash\n{}\n"
                       "_ibtrsctl_is_command() {{\n\tcase $1 in\n{}\t*) return 1 ;;\n\tesac\n}}\n\n"
                       "_ibtrsctl_options() {{\n\toptions=(--help) valued=()\n\t{}\n"
                       "\tcase $command in\n{}\tesac\n}}\n\n"
                       "_ibtrsctl_offer() {{\n\tcase $command/$1 in\n{}\tesac\n}}\n{}",
                       generated_notice, names_function, names, bash_option_lists(global_options()),
                       option_cases, offer_cases, bash_function);
}

std::string zsh_completion() {
    std::string script =
        fmt::format("#compdef ibtrsctl\n# SPDX-License-Identifier: GPL-2.0\n# {}\n{}",
                    generated_notice, names_function);
    for (const auto &[group, entries] : menus()) {
        script += zsh_menu(group, entries);
    }
    for (const Command &command : commands()) {
        std::string name = command.name;
        std::ranges::replace(name, ' ', '_');
        script += fmt::format("\n_ibtrsctl_top_{}() {{\n{}\n}}\n", name,
                              zsh_arguments(command.parameters));
    }
    return script.append(zsh_function);
}

} // namespace ibtrsctl
