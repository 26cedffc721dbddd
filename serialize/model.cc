// Pairs a model's parameters with the program that names them.
#include "loadcombine/serialize/model.h"

#include <algorithm>

#include "core/status.h"
#include "loadcombine/serialize/program.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/model_files.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// A "/" in a name makes a subfolder, as in Paddle, but no name may lead out of the model.
absl::StatusOr<fs::path> FileOf(const std::string& variable, const fs::path& folder) {
  const fs::path relative = variable;
  if (relative.empty() || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    return InvalidArgument("the variable name \"", Printable(variable),
                           "\" is not a file inside the model's folder");
  }
  return folder / relative;
}

absl::StatusOr<Model> OpenVariableFiles(const fs::path& program, const FileTree& program_tree,
                                        const fs::path& folder, const FileTree& tree) {
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> specs, ReadProgram(program, program_tree));
  const std::string program_name = Printable(program.native());
  Model model{{}, program};
  for (RecordSpec& spec : specs) {
    const absl::StatusOr<fs::path> file = FileOf(spec.name.value_or(""), folder);
    LC_RETURN_IF_ERROR(Within(program_name, file.status()));
    auto source = tree.OpenBriefly(*file);
    if (!source.ok()) {
      return Within(
          Cat(program_name, " has no parameter file beside it, nor a file for each variable"),
          source.status());
    }
    model.parts.push_back({*std::move(source), std::vector{std::move(spec)}});
  }
  return model;
}

absl::StatusOr<Model> Pair(const std::shared_ptr<ByteSource>& source, const fs::path& program,
                           const FileTree& tree) {
  LC_ASSIGN_OR_RETURN(std::vector<RecordSpec> specs, ReadProgram(program, tree));
  Model model{{}, program};
  model.parts.push_back({source, std::move(specs)});
  return model;
}

// A SelectedRows starts like a dense record, so it shows only in that nothing else fits.
Model WithoutProgram(const std::shared_ptr<ByteSource>& source) {
  Model records{{{source}}};
  Model selected_rows{{{source, std::vector<RecordSpec>{{RecordKind::kSelectedRows}}}}};
  const bool is_selected_rows =
      source->size() && BuildIndex(selected_rows).ok() && !BuildIndex(records).ok();
  return is_selected_rows ? selected_rows : records;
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
                                          const ModelFiles& files, const FileTree& tree) {
  std::vector<Model> fitting;
  std::vector<fs::path> fitting_programs;
  absl::Status first_error;
  for (const fs::path& program : files.programs) {
    absl::StatusOr<Model> model = Pair(source, program, tree);
    const absl::Status status = model.ok() ? BuildIndex(*model).status() : model.status();
    first_error.Update(status);
    if (!status.ok()) continue;
    fitting.push_back(*std::move(model));
    fitting_programs.push_back(program);
  }
  if (fitting.empty()) {
    if (files.programs_belong) LC_RETURN_IF_ERROR(first_error);
    Model model = WithoutProgram(source);
    if (!first_error.ok())
      model.warnings.push_back(
          Cat("a program in the folder was not used: ", first_error.message()));
    return model;
  }
  for (const Model& other : fitting) {
    if (SameNames(fitting[0], other)) continue;
    return InvalidArgument(source->name(),
                           ": several programs fit, with different names; name one of ",
                           ListOf(fitting_programs));
  }
  return std::move(fitting[0]);
}

absl::StatusOr<Model> Open(const fs::path& path, const OpenOptions& options, const FileTree& tree) {
  LC_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(path, tree));
  if (!files.parameters) {
    const fs::path folder = files.programs[0].parent_path();
    if (options.program) return OpenVariableFiles(*options.program, LocalFiles(), folder, tree);
    if (options.find_program) return OpenVariableFiles(files.programs[0], tree, folder, tree);
    return InvalidArgument(Printable(path.native()),
                           ": there is no parameter file to read on its own");
  }
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> source, tree.Open(*files.parameters));
  if (options.program || !options.find_program) return OpenModel(source, options);
  if (files.programs_belong && files.programs.size() == 1)
    return Pair(source, files.programs[0], tree);
  return PairWithOneThatFits(source, files, tree);
}

}  // namespace

absl::StatusOr<Model> OpenModel(const fs::path& path, const OpenOptions& options,
                                const FileTree& files) {
  return WithoutExceptions([&] { return Open(path, options, files); });
}

absl::StatusOr<Model> OpenModel(const std::shared_ptr<ByteSource>& source,
                                const OpenOptions& options) {
  if (source == nullptr) return InvalidArgument("the source is null");
  return WithoutExceptions([&] {
    return options.program ? Pair(source, *options.program, LocalFiles()) : WithoutProgram(source);
  });
}

}  // namespace loadcombine
