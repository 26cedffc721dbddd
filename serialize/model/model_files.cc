#include "serialize/model/model_files.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "core/platform/paths.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/diagnosis/diagnosis.h"
#include "serialize/io/file_type.h"
#include "serialize/io/read_ahead_tree.h"
#include "serialize/model/shared_parameters.h"
#include "serialize/model/variable_files.h"
#include "serialize/program/program_formats.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// Paddle 1 gave the two files fixed names. Later versions use a prefix and a suffix.
bool HasFixedParameterName(const fs::path& path) {
  return path.filename() == "__params__" || path.filename() == "params";
}
bool HasFixedProgramName(const fs::path& path) {
  return path.filename() == "__model__" || path.filename() == "model" ||
         path.filename() == "__model__.json";
}
bool HasProgramName(const fs::path& path) {
  return path.extension() == ".pdmodel" || path.extension() == ".json" || HasFixedProgramName(path);
}

fs::path WithSuffix(fs::path path, const char* suffix) { return path.replace_extension(suffix); }

bool HasPaddleProgramName(const fs::path& path) {
  return path.extension() == ".pdmodel" || path.filename() == "__model__";
}

// Throws StatusError where a path cannot be examined, since a program must not be taken to be
// absent.
class Finder {
 public:
  Finder(const FileTree& files, const Limits& limits) : files_(files), limits_(limits) {}

  absl::StatusOr<ModelFiles> Find(const fs::path& path) {
    LC_ASSIGN_OR_RETURN(ModelFiles found, FromAny(path));
    found.skipped = skipped_;
    found.named = path;
    return found;
  }

  Paths ProgramsNamedLike(const fs::path& parameters) {
    const fs::path folder = parameters.parent_path();
    if (HasFixedParameterName(parameters)) {
      return Filter({folder / "__model__", folder / "__model__.json", folder / "model"},
                    &Finder::MayBeProgram);
    }
    if (!HasParameterName(parameters)) return {};
    const std::string stem = StringOf(parameters.stem());
    files_.WillOpen({folder, {stem + ".json", stem + ".pdmodel", stem + ".meta"}});
    return Filter({WithSuffix(parameters, ".json"), WithSuffix(parameters, ".pdmodel")},
                  &Finder::MayBeProgram);
  }

 private:
  absl::StatusOr<ModelFiles> FromAny(const fs::path& path) {
    switch (KindOf(path)) {
      case FileTree::Kind::kFolder:
        return FromFolder(path);
      case FileTree::Kind::kAbsent:
        return FromPrefix(path);
      case FileTree::Kind::kFile:
        if (HasParameterName(path)) return FromParameters(path);
        return MayBeProgram(path) || HoldsProgram(path) ? FromProgram(path) : FromParameters(path);
      default:
        return ModelFiles{path, {}};
    }
  }

  FileTree::Kind KindOf(const fs::path& path) { return OrThrow(files_.KindOf(path)); }

  bool IsFile(const fs::path& path) { return KindOf(path) == FileTree::Kind::kFile; }

  bool HoldsProgram(const fs::path& path) {
    if (!IsFile(path)) return false;
    const auto source = files_.Open(path);
    const absl::StatusOr<bool> holds = source.ok() ? StartsLikeProgram(**source) : source.status();
    skipped_.Update(holds.status());
    return holds.value_or(false);
  }

  // A name that only Paddle uses is trusted, so that a damaged program is reported, not missed.
  bool IsProgram(const fs::path& path) {
    return HasPaddleProgramName(path) ? IsFile(path) : HasProgramName(path) && HoldsProgram(path);
  }

  // For a file that was named, or stands just where a program should: anything but another tool's
  // JSON is taken for one, however damaged.
  bool MayBeProgram(const fs::path& path) {
    if (IsProgram(path)) return true;
    if (path.extension() != ".json" || !IsFile(path)) return false;
    const auto source = files_.Open(path);
    return !source.ok() || !HoldsUnrelatedJson(**source, limits_);
  }

  bool IsParameters(const fs::path& path) { return HasParameterName(path) && IsFile(path); }

  Paths Filter(Paths paths, bool (Finder::*keep)(const fs::path&)) {
    std::erase_if(paths, [&](const fs::path& path) { return !(this->*keep)(path); });
    return paths;
  }

  absl::StatusOr<Paths> FilesIn(const fs::path& folder) {
    const absl::StatusOr<std::vector<std::string>> names = files_.List(folder);
    if (!names.ok()) return Annotate(Printable(StringOf(folder)), names.status());
    Paths paths;
    for (const std::string& name : *names) paths.push_back(folder / name);
    std::sort(paths.begin(), paths.end());
    return paths;
  }

  // A file may be readable in a folder that cannot be listed.
  Paths FilesBeside(const fs::path& file) { return FilesIn(file.parent_path()).value_or(Paths()); }

  Paths ParametersNamedLike(const fs::path& program) {
    const fs::path folder = program.parent_path();
    Paths candidates = {WithSuffix(program, ".pdiparams")};
    if (HasFixedProgramName(program)) {
      candidates.insert(candidates.end(), {folder / "__params__", folder / "params"});
    }
    return Filter(std::move(candidates), &Finder::IsParameters);
  }

  bool IsUnpairedProgram(const fs::path& path) {
    return IsProgram(path) && ParametersNamedLike(path).empty();
  }
  bool IsUnpairedParameters(const fs::path& path) {
    return IsParameters(path) && ProgramsNamedLike(path).empty();
  }

  // Each method of a layer has parameters of its own, beside the file that holds those of all.
  Paths WithoutMethodsOwn(Paths parameters) {
    if (parameters.size() < 2) return parameters;
    Paths shared = Filter(parameters, &Finder::IsShared);
    const auto is_covered = [&](const fs::path& each) {
      return IsNamedAsMethodOf(each, shared[0]);
    };
    if (shared.size() == 1 && std::ranges::all_of(parameters, is_covered)) return shared;
    return parameters;
  }
  bool IsShared(const fs::path& path) { return OrThrow(IsSharedByMethods(path, files_)); }

  ModelFiles FromParameters(const fs::path& parameters) {
    Paths programs = ProgramsNamedLike(parameters);
    if (!programs.empty()) return {parameters, std::move(programs)};
    if (const fs::path twin = WithSuffix(parameters, ".json");
        HasParameterName(parameters) && IsFile(twin)) {
      skipped_.Update(
          InvalidArgument(Printable(StringOf(twin)),
                          " is JSON but not a Paddle program; its download may have failed"));
    }
    Paths others = FilesBeside(parameters);
    std::erase(others, parameters);
    others = Filter(std::move(others), &Finder::IsUnpairedProgram);
    return {parameters, std::move(others), /*programs_belong=*/false};
  }

  absl::StatusOr<ModelFiles> FromProgram(const fs::path& program) {
    Paths found = ParametersNamedLike(program);
    if (found.empty()) {
      found = Filter(FilesBeside(program), &Finder::IsUnpairedParameters);
    }
    if (found.size() > 1) return SeveralFound(program, found);
    return ModelFiles{found.empty() ? std::nullopt : std::optional(found[0]), {program}};
  }

  absl::StatusOr<ModelFiles> FromFolder(const fs::path& folder) {
    LC_ASSIGN_OR_RETURN(const Paths files, FilesIn(folder));
    const Paths parameters = WithoutMethodsOwn(Filter(files, &Finder::IsParameters));
    if (!parameters.empty()) {
      if (parameters.size() > 1) return SeveralFound(folder, parameters);
      ModelFiles found = FromParameters(parameters[0]);
      found.programs_belong = true;
      return found;
    }
    const Paths programs = Filter(files, &Finder::IsProgram);
    if (programs.size() > 1) return SeveralFound(folder, programs);
    if (!programs.empty()) return ModelFiles{std::nullopt, programs};
    if (const std::optional<std::string> diagnosis = DiagnoseCheckpointFiles(files))
      return Unsupported(Printable(StringOf(folder)), ": ", *diagnosis);
    return Missing(Printable(StringOf(folder)),
                   ": the folder holds no *.pdiparams, __params__, params or ", "model program",
                   SuggestModels(files));
  }

  // What the user may have meant by a folder that holds no model.
  std::string SuggestModels(const Paths& files) {
    constexpr std::size_t kMaxExamined = 32;
    Paths models;
    for (const fs::path& path : std::span(files).first(std::min(files.size(), kMaxExamined))) {
      if (path.extension() == ".safetensors" || path.extension() == ".pdparams")
        return ", but a checkpoint, which OpenAnyModel reads";
      if (KindOf(path) != FileTree::Kind::kFolder) continue;
      const Paths inside = FilesIn(path).value_or(Paths());
      if (!Filter(inside, &Finder::IsParameters).empty() ||
          std::ranges::any_of(inside, HasGeneratedVariableName))
        models.push_back(path);
      if (const auto diagnosis = models.empty() ? DiagnoseCheckpointFiles(inside) : std::nullopt)
        return Cat("; as for ", Printable(StringOf(path)), ", ", *diagnosis);
    }
    return models.empty() ? "" : Cat("; there are models in ", ListOf(models));
  }

  // `path` names nothing. It may be a prefix, or the program under the other format's suffix.
  absl::StatusOr<ModelFiles> FromPrefix(const fs::path& path) {
    const bool has_suffix = path.extension() == ".pdmodel" || path.extension() == ".json";
    const fs::path parameters =
        has_suffix ? WithSuffix(path, ".pdiparams") : fs::path(StringOf(path) + ".pdiparams");
    const Paths programs = ProgramsNamedLike(parameters);
    if (!programs.empty() && !IsFile(parameters)) return FromProgram(programs[0]);
    if (IsFile(parameters) && !(has_suffix && programs.empty())) return FromParameters(parameters);
    return ModelFiles{path, {}};
  }

  const FileTree& files_;
  const Limits& limits_;
  absl::Status skipped_;
};

}  // namespace

std::string ListOf(const Paths& paths) {
  return absl::StrJoin(paths, ", ", [](std::string* out, const fs::path& path) {
    *out += Printable(StringOf(path));
  });
}

absl::Status SeveralFound(const fs::path& path, const Paths& found) {
  return InvalidArgument(Printable(StringOf(path)), ": more than one model fits; name one of ",
                         ListOf(found));
}

absl::StatusOr<ModelFiles> FindModelFiles(const fs::path& path, const FileTree& files,
                                          const Limits& limits) {
  return WithoutExceptions([&] { return Finder(files, limits).Find(path); });
}

absl::StatusOr<ModelFiles> FindVariableFolder(const fs::path& path, const absl::Status& failure,
                                              const FileTree& files, const Limits& limits) {
  if (!IsMissing(failure)) return failure;
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, files.KindOf(path));
  if (kind != FileTree::Kind::kFolder) return failure;
  LC_ASSIGN_OR_RETURN(const bool has_variables, HoldsVariableFiles(path, files, limits));
  if (!has_variables) return failure;
  return ModelFiles{.named = path};
}

absl::StatusOr<Paths> ProgramsNamedLike(const fs::path& parameters, const FileTree& files,
                                        const Limits& limits) {
  return WithoutExceptions([&] { return Finder(files, limits).ProgramsNamedLike(parameters); });
}

bool StaysInFolder(const std::string& name) {
  const fs::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos && !path.has_root_path() &&
         StringOf(path.lexically_normal()) == name && *path.begin() != ".." &&
         HasOnlyOrdinaryNames(path);
}

bool HasParameterName(const fs::path& path) {
  return path.extension() == ".pdiparams" || HasFixedParameterName(path);
}

bool HasModelFileName(const fs::path& path) {
  return HasParameterName(path) || HasPaddleProgramName(path);
}

}  // namespace loadcombine
