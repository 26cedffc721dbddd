// Pairs a model's parameters with the program that names them.
#include "loadcombine/serialize/model.h"

#include <algorithm>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/names.h"
#include "serialize/io/cursor.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/index.h"
#include "serialize/model/model_files.h"
#include "serialize/model/shared_parameters.h"
#include "serialize/model/variable_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// A "/" in a name makes a subfolder, as in Paddle.
absl::StatusOr<fs::path> FileOf(const std::string& variable, const fs::path& folder) {
  if (!StaysInFolder(variable)) {
    return Malformed("the variable name \"", Printable(variable),
                     "\" is not a file inside the model's folder");
  }
  return folder / variable;
}

// `failure` is that of opening one variable's file.
absl::Status WithNoParameters(const fs::path& program, const fs::path& folder, const FileTree& tree,
                              const absl::Status& failure) {
  const std::string problem = Cat(Printable(StringOf(program)), " has no parameter file beside it");
  for (const std::string& name : tree.List(folder).value_or(std::vector<std::string>())) {
    if (fs::path(name).stem() != program.stem().concat(".pdiparams") || name.ends_with(".info"))
      continue;
    return Missing(problem, "; ", Printable(StringOf(folder / name)),
                   " may be that file, still packed or not fully downloaded");
  }
  return Annotate(Cat(problem, ", nor a file for each variable"), failure);
}

absl::StatusOr<Model> OpenVariableFiles(const fs::path& program, const FileTree& program_tree,
                                        const fs::path& folder, const FileTree& tree,
                                        const Limits& limits) {
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> specs, ReadProgram(program, program_tree, limits));
  const std::string program_name = Printable(StringOf(program));
  UpcomingFiles upcoming{.folder = folder, .are_opened_briefly = true};
  for (const RecordSpec& spec : specs) {
    if (spec.name && StaysInFolder(*spec.name)) upcoming.names.push_back(*spec.name);
  }
  tree.WillOpen(upcoming);

  Model model{.program = program, .limits = limits};
  for (RecordSpec& spec : specs) {
    const absl::StatusOr<fs::path> file = FileOf(spec.name.value_or(""), folder);
    LC_RETURN_IF_ERROR(Annotate(program_name, file.status()));
    auto source = tree.OpenBriefly(*file);
    if (!source.ok()) return WithNoParameters(program, folder, tree, source.status());
    model.parts.push_back({*std::move(source), std::vector{std::move(spec)}});
  }
  return model;
}

absl::StatusOr<Model> Pair(const std::shared_ptr<ByteSource>& source, const fs::path& program,
                           const FileTree& tree, const Limits& limits) {
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> specs, ReadProgram(program, tree, limits));
  Model model{.program = program, .limits = limits};
  model.parts.push_back({source, std::move(specs)});
  return model;
}

// A SelectedRows starts like a dense record, so it shows only in that nothing else fits.
absl::StatusOr<Model> WithoutProgram(const std::shared_ptr<ByteSource>& source,
                                     const Limits& limits) {
  Model records{.parts = {{source}}, .limits = limits};
  if (!source->size()) return records;
  Model selected_rows = records;
  selected_rows.parts[0].expected = std::vector{RecordSpec{RecordKind::kSelectedRows}};
  LC_ASSIGN_OR_RETURN(const bool may_be_selected_rows, Parses(selected_rows));
  if (!may_be_selected_rows) return records;
  LC_ASSIGN_OR_RETURN(const bool is_records, Parses(records));
  return is_records ? records : selected_rows;
}

bool SameNames(const Model& a, const Model& b) {
  const auto names = [](const Model& model) {
    std::vector<std::optional<std::string>> all;
    for (const RecordSpec& spec : model.parts[0].expected.value_or(std::vector<RecordSpec>())) {
      all.push_back(spec.name);
    }
    return all;
  };
  return names(a) == names(b);
}

// Tries each program against the headers. Many models ship both formats, with the same names.
absl::StatusOr<Model> PairWithOneThatFits(const std::shared_ptr<ByteSource>& source,
                                          const ModelFiles& files, const FileTree& tree,
                                          const Limits& limits) {
  // Each try walks the whole file.
  constexpr std::size_t kMaxCandidates = 16;
  if (files.programs.size() > kMaxCandidates) {
    return InvalidArgument(source->name(), ": any of ", files.programs.size(),
                           " programs beside it may be its own; name one, or ask for none");
  }
  std::vector<Model> fitting;
  absl::Status first_error;
  for (const fs::path& program : files.programs) {
    absl::StatusOr<Model> model = Pair(source, program, tree, limits);
    const absl::Status status = model.ok() ? BuildIndex(*model).status() : model.status();
    if (!IsParseError(status)) return status;
    first_error.Update(status);
    if (status.ok()) fitting.push_back(*std::move(model));
  }

  if (fitting.empty()) {
    if (files.programs_belong) LC_RETURN_IF_ERROR(first_error);
    LC_ASSIGN_OR_RETURN(Model model, WithoutProgram(source, limits));
    if (!files.skipped.ok()) {
      model.warnings.push_back(Cat("this may be the model's program: ", files.skipped.message()));
    }
    if (!first_error.ok())
      model.warnings.push_back(
          Cat("a program in the folder was not used: ", first_error.message()));
    return model;
  }
  const auto agrees = [&](const Model& other) { return SameNames(fitting[0], other); };
  if (std::all_of(fitting.begin(), fitting.end(), agrees)) return std::move(fitting[0]);
  std::vector<fs::path> choices;
  for (const Model& model : fitting) choices.push_back(model.program.value_or(""));
  return InvalidArgument(source->name(),
                         ": several programs fit, with different names; name one of ",
                         ListOf(choices));
}

// OpenAnyModel words this itself, together with what other steps leave out.
void WarnAboutOmitted(Model& model) {
  std::vector<std::string> names;
  for (const Omission& each : model.omitted) {
    if (!each.is_harmless) names.push_back(each.name);
  }
  if (!names.empty())
    model.warnings.push_back(Cat(model.omitted[0].file, ": left out: ", ListOfNames(names)));
}

}  // namespace

absl::StatusOr<Model> OpenModelFiles(const ModelFiles& files,
                                     const std::shared_ptr<ByteSource>& parameters,
                                     const OpenOptions& options, const FileTree& tree) {
  const Limits& limits = options.limits;
  if (!files.parameters) {
    const fs::path folder = files.programs.empty() ? files.named : files.programs[0].parent_path();
    if (options.program)
      return OpenVariableFiles(*options.program, LocalFiles(), folder, tree, limits);
    if (files.programs.empty()) return OpenVariableFolder(folder, tree, limits);
    if (options.find_program)
      return OpenVariableFiles(files.programs[0], tree, folder, tree, limits);
    return InvalidArgument(Printable(StringOf(files.named)),
                           ": there is no parameter file to read on its own");
  }

  if (options.program || !options.find_program) return OpenModel(parameters, options);
  absl::StatusOr<Model> model = files.programs_belong && files.programs.size() == 1
                                    ? Pair(parameters, files.programs[0], tree, limits)
                                    : PairWithOneThatFits(parameters, files, tree, limits);
  LC_ASSIGN_OR_RETURN(const bool is_shared, IsSharedByMethods(*files.parameters, tree));
  if (!is_shared) return model;
  return PairWithMethods(std::move(model), parameters, *files.parameters, tree, limits);
}

absl::StatusOr<Model> OpenModel(const fs::path& path, const OpenOptions& options,
                                const FileTree& files) {
  return WithoutExceptions([&] {
    const ReadAheadTree tree(files, options);
    absl::StatusOr<ModelFiles> usual = FindModelFiles(path, tree, options.limits);
    const ModelFiles found =
        OrThrow(usual.ok() ? std::move(usual)
                           : FindVariableFolder(path, usual.status(), tree, options.limits));
    const auto parameters = found.parameters ? OrThrow(tree.Open(*found.parameters)) : nullptr;
    Model model = OrThrow(OpenModelFiles(found, parameters, options, tree));
    WarnAboutOmitted(model);
    RestoreSources(model.parts);
    return model;
  });
}

absl::StatusOr<Model> OpenModel(const std::shared_ptr<ByteSource>& source,
                                const OpenOptions& options) {
  if (source == nullptr) return InvalidArgument("the source is null");
  return WithoutExceptions([&] {
    const std::shared_ptr<ByteSource> file = ReadAheadTree(LocalFiles(), options).Adopt(source);
    absl::StatusOr<Model> model = options.program
                                      ? Pair(file, *options.program, LocalFiles(), options.limits)
                                      : WithoutProgram(file, options.limits);
    if (model.ok()) RestoreSources(model->parts);
    return model;
  });
}

}  // namespace loadcombine
