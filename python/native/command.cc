// The loadcombine command in this process, with fsspec for its URLs.
#include <nanobind/stl/vector.h>

#include <string>
#include <vector>

#include "cli/run.h"
#include "loadcombine/vocab/unicode.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

// `open_url` returns a RemoteTree and its path, or else None and a message.
int RunCommandHere(const std::vector<nb::bytes>& launcher, const std::vector<nb::bytes>& words,
                   nb::handle open_url) {
  nb::list trees;  // TreeOf only borrows.
  const auto open = [&](const std::string& url) -> absl::StatusOr<cli::OpenedUrl> {
    const nb::gil_scoped_acquire held;
    const nb::tuple result(open_url(nb::bytes(url.data(), url.size())));
    std::string text = FromBytes(nb::cast<nb::bytes>(result[1]));
    const nb::object tree = result[0];
    if (tree.is_none()) return InvalidArgument(Printable(text));
    trees.append(tree);
    return cli::OpenedUrl{TreeOf(tree), std::move(text)};
  };

  const std::vector<std::string> start = StringsFrom(launcher), arguments = StringsFrom(words);
  const nb::gil_scoped_release released;
  return cli::RunCommand(start, arguments, open);
}

}  // namespace

void BindCommand(nb::module_& module) { module.def("run_command", RunCommandHere); }

}  // namespace loadcombine::python
