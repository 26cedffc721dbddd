#include "serialize/model_files.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "loadcombine/vocab/unicode.h"
#include "serialize/cursor.h"
#include "serialize/file_type.h"
#include "serialize/program_formats.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// A path that cannot be examined counts as absent; opening it then reports the reason.
fs::file_type TypeOf(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type();
}

bool IsFile(const fs::path& path) { return TypeOf(path) == fs::file_type::regular; }

bool HoldsProgram(const fs::path& path) {
  if (!IsFile(path)) return false;
  const auto source = OpenFile(path);
  if (!source.ok()) return false;
  Cursor cursor(**source);
  return ProgramFormatOf(cursor.Peek(kHeadBytes).value_or("")).has_value();
}

// Paddle 1 gave the two files fixed names. Later versions use a prefix and a suffix.
bool HasFixedParameterName(const fs::path& path) {
  return path.filename() == "__params__" || path.filename() == "params";
}
bool HasFixedProgramName(const fs::path& path) {
  return path.filename() == "__model__" || path.filename() == "model" ||
         path.filename() == "__model__.json";
}
bool HasParameterName(const fs::path& path) {
  return path.extension() == ".pdiparams" || HasFixedParameterName(path);
}
bool HasProgramName(const fs::path& path) {
  return path.extension() == ".pdmodel" || path.extension() == ".json" || HasFixedProgramName(path);
}

// A name that only Paddle uses is believed, so that a damaged program is reported, not missed.
bool IsProgram(const fs::path& path) {
  const bool paddle_name = path.extension() == ".pdmodel" || path.filename() == "__model__";
  return paddle_name ? IsFile(path) : HasProgramName(path) && HoldsProgram(path);
}

// For a file that was named, or stands just where a program should: anything but another tool's
// JSON is taken for one, however damaged.
bool MayBeProgram(const fs::path& path) {
  return IsProgram(path) ||
         (path.extension() == ".json" && IsFile(path) && !HoldsUnrelatedJson(path));
}

bool IsParameters(const fs::path& path) { return HasParameterName(path) && IsFile(path); }

template <typename Predicate>
Paths Filter(Paths paths, Predicate keep) {
  std::erase_if(paths, [&](const fs::path& path) { return !keep(path); });
  return paths;
}

Paths FilesIn(const fs::path& folder) {
  Paths paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    paths.push_back(folder / entry->path().filename());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

fs::path WithSuffix(fs::path path, const char* suffix) { return path.replace_extension(suffix); }

Paths ProgramsNamedLike(const fs::path& parameters) {
  const fs::path folder = parameters.parent_path();
  if (HasFixedParameterName(parameters)) {
    return Filter({folder / "__model__", folder / "__model__.json", folder / "model"},
                  MayBeProgram);
  }
  if (!HasParameterName(parameters)) return {};
  return Filter({WithSuffix(parameters, ".json"), WithSuffix(parameters, ".pdmodel")},
                MayBeProgram);
}

Paths ParametersNamedLike(const fs::path& program) {
  const fs::path folder = program.parent_path();
  Paths candidates = {WithSuffix(program, ".pdiparams")};
  if (HasFixedProgramName(program)) {
    candidates.insert(candidates.end(), {folder / "__params__", folder / "params"});
  }
  return Filter(std::move(candidates), IsParameters);
}

Paths UnpairedProgramsIn(const fs::path& folder) {
  return Filter(FilesIn(folder), [](const fs::path& path) {
    return IsProgram(path) && ParametersNamedLike(path).empty();
  });
}

absl::Status SeveralFound(const fs::path& path, const Paths& found) {
  return InvalidArgument(Printable(path.native()), ": more than one model fits; name one of ",
                         ListOf(found));
}

ModelFiles FromParameters(const fs::path& parameters) {
  Paths programs = ProgramsNamedLike(parameters);
  if (!programs.empty()) return {parameters, std::move(programs)};
  Paths others = Filter(UnpairedProgramsIn(parameters.parent_path()),
                        [&](const fs::path& path) { return path != parameters; });
  return {parameters, std::move(others), /*programs_belong=*/false};
}

absl::StatusOr<ModelFiles> FromProgram(const fs::path& program) {
  Paths found = ParametersNamedLike(program);
  if (found.empty()) {
    found = Filter(FilesIn(program.parent_path()), [](const fs::path& path) {
      return IsParameters(path) && ProgramsNamedLike(path).empty();
    });
  }
  if (found.size() > 1) return SeveralFound(program, found);
  return ModelFiles{found.empty() ? std::nullopt : std::optional(found[0]), {program}};
}

absl::StatusOr<ModelFiles> FromFolder(const fs::path& folder) {
  const Paths files = FilesIn(folder);
  if (const Paths parameters = Filter(files, IsParameters); !parameters.empty()) {
    if (parameters.size() > 1) return SeveralFound(folder, parameters);
    ModelFiles found = FromParameters(parameters[0]);
    found.programs_belong = true;
    return found;
  }
  const Paths programs = Filter(files, IsProgram);
  if (programs.size() > 1) return SeveralFound(folder, programs);
  if (!programs.empty()) return ModelFiles{std::nullopt, programs};
  if (std::error_code error; fs::directory_iterator(folder, error), error) {
    return Within(Printable(folder.native()), SystemError(error.value(), "cannot list the folder"));
  }
  return Unavailable(Printable(folder.native()),
                     ": the folder holds no *.pdiparams, __params__, params or model program");
}

// `path` names nothing. It may be a prefix, or the program under the other format's suffix.
absl::StatusOr<ModelFiles> FromPrefix(const fs::path& path) {
  const bool has_suffix = path.extension() == ".pdmodel" || path.extension() == ".json";
  const fs::path parameters =
      has_suffix ? WithSuffix(path, ".pdiparams") : fs::path(path.native() + ".pdiparams");
  const Paths programs = ProgramsNamedLike(parameters);
  if (!programs.empty() && !IsFile(parameters)) return FromProgram(programs[0]);
  if (IsFile(parameters) && !(has_suffix && programs.empty())) return FromParameters(parameters);
  return ModelFiles{path, {}};
}

}  // namespace

std::string ListOf(const Paths& paths) {
  return absl::StrJoin(paths, ", ", [](std::string* out, const fs::path& path) {
    *out += Printable(path.native());
  });
}

absl::StatusOr<ModelFiles> FindModelFiles(const fs::path& path) {
  switch (TypeOf(path)) {
    case fs::file_type::directory:
      return FromFolder(path);
    case fs::file_type::not_found:
      return FromPrefix(path);
    case fs::file_type::regular:
      if (HasParameterName(path)) return FromParameters(path);
      return MayBeProgram(path) || HoldsProgram(path) ? FromProgram(path) : FromParameters(path);
    default:
      return ModelFiles{path, {}};
  }
}

}  // namespace loadcombine
