// Declaring a subcommand's options.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "core/status.h"

namespace loadcombine::cli {

// One subcommand. Parsing stores its options in `arguments`, which must outlive it.
class Command {
 public:
  Command(CLI::App& app, const char* name, const char* summary, Arguments& arguments)
      : app_(app.add_subcommand(name, summary)), arguments_(arguments) {
    app_->add_flag("--json", arguments.json, "Print JSON");
    const auto set_limits = [&arguments](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const absl::Status status = arguments.limits.Set(text);
        if (!status.ok()) throw CLI::ValidationError("--limit", Cat(status.message()));
      }
    };
    app_->add_option_function<std::vector<std::string>>(
            "--limit", set_limits, "Change a limit, such as memory=8G; may be repeated")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
  }

  CLI::App* operator->() const { return app_; }
  CLI::App& operator*() const { return *app_; }

  // Each example is the text after the subcommand's name.
  void AddExamples(std::initializer_list<const char*> examples) const {
    std::string footer = "Examples:";
    for (const char* example : examples)
      footer += Cat("\n  loadcombine ", app_->get_name(), " ", example);
    app_->footer(footer);
  }

  void AddPath(const char* name, std::string& path, const char* help) const {
    app_->add_option(name, path, help)->required()->type_name("");
  }

  // `names` are "--yes,!--no". With neither, `choice` stays empty.
  CLI::Option* AddEither(const char* names, std::optional<bool>& choice, const char* help) const {
    return app_->add_flag_function(
        names, [&choice](std::int64_t balance) { choice = balance > 0; }, help);
  }

  void AddOpeningOptions() const {
    CLI::Option* program =
        app_->add_option("--program", arguments_.program, "Take names and shapes from this program")
            ->type_name("FILE");
    app_->add_flag("--no-program", arguments_.no_program, "Read the parameter file on its own")
        ->excludes(program);
    app_->add_option("--entry", arguments_.entry,
                     "Of a training checkpoint, read this entry; . for all")
        ->type_name("KEY");
    AddEither("--layer-names,!--variable-names", arguments_.layer_names,
              "Name an exported model's tensors by its .pdiparams.info, or by its program");
  }

  void AddExactVocab() const {
    app_->add_flag("--exact-vocab", arguments_.exact_vocab,
                   "Keep tokens byte for byte instead of putting them in NFD");
  }

  void AddThreads() const {
    constexpr int kMaxThreads = 1024;
    app_->add_option("--threads", arguments_.threads,
                     "Use at most N threads (default: by the CPUs)")
        ->type_name("N")
        ->check(CLI::Range(0, kMaxThreads).description(""));
  }

  void AddReadingOptions() const {
    AddPath("MODEL", arguments_.model, "The model to read");
    AddThreads();
    AddExactVocab();
    app_->add_flag("--no-io-uring", arguments_.no_io_uring, "Make direct reads with threads alone");
  }

  // `parse` returns nullopt for a text that is not one of `forms`.
  template <typename Value, typename Parse>
  void AddChoice(const char* name, const char* forms, Value& value, Parse parse,
                 const char* help) const {
    const auto take = [=, &value](const std::string& text) {
      const auto parsed = parse(text);
      if (!parsed) throw CLI::ValidationError(name, Cat("expected ", forms));
      value = *parsed;
    };
    app_->add_option_function<std::string>(name, take, help)->type_name(forms);
  }

  CLI::Option* AddFile(const char* name, const char* form,
                       std::optional<std::filesystem::path>& path, const char* help) const {
    const auto take = [&path](const std::string& text) { path = text; };
    return app_->add_option_function<std::string>(name, take, help)->type_name(form);
  }

  template <typename Value>
  CLI::Option* AddPairs(const char* name, const char* form, std::map<std::string, Value>& pairs,
                        const char* help) const {
    const auto take = [=, &pairs](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const std::size_t equals = text.find('=');
        if (equals == 0 || equals == std::string::npos ||
            !pairs.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
          throw CLI::ValidationError(name, Cat("expected ", form, ", with each name once"));
        }
      }
    };
    return app_->add_option_function<std::vector<std::string>>(name, take, help)
        ->type_name(form)
        ->allow_extra_args(false);
  }

 private:
  CLI::App* app_;
  Arguments& arguments_;
};

}  // namespace loadcombine::cli
