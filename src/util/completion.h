// Shell completion. The scripts in packaging/ ask the program itself, so they never go stale.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <span>

namespace tranche {

constexpr std::string_view kCompleteCommand = "__complete";

/// Prints the commands or flags that the last of `words` could be the start of.
inline int complete(const CLI::App& app, std::span<const std::string> words) {
  const std::string start = words.empty() ? "" : words.back();
  const CLI::App* command = &app;
  for (const std::string& word : words.first(words.empty() ? 0 : words.size() - 1)) {
    if (word == "--") {
      return 0;
    }
    for (const CLI::App* inner : command->get_subcommands({})) {
      command = inner->get_name() == word ? inner : command;
    }
  }
  const auto offer = [&](const std::string& word) {
    if (word.starts_with(start)) {
      std::puts(word.c_str());
    }
  };
  for (const CLI::App* inner : command->get_subcommands({})) {
    offer(inner->get_name());
  }
  for (const CLI::Option* option : command->get_options()) {
    if (start.starts_with('-') && !option->get_lnames().empty()) {
      offer("--" + option->get_lnames().front());
    }
  }
  return 0;
}

}  // namespace tranche
