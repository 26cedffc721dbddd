// Opening and loading a checkpoint with its structure, with the GIL released.
#include "python/native/nested.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "core/platform/paths.h"
#include "python/native/callback_source.h"
#include "python/native/loading.h"

namespace loadcombine::python {
namespace {

NestedModel NestedOf(const std::shared_ptr<ByteSource>& source, const OpenOptions& options) {
  return Run([&] { return OpenNested(source, options); });
}

NestedModel NestedFromPath(const std::filesystem::path& path, const OpenOptions& options,
                           nb::handle remote) {
  const std::unique_ptr<FileTree> files = remote.is_none() ? nullptr : TreeOf(remote);
  return Run([&] { return OpenNested(path, options, files ? *files : LocalFiles()); });
}

NestedModel NestedFromMemory(const Bytes& bytes, const OpenOptions& options) {
  return NestedOf(OpenMemory(ViewOf(bytes)), options);
}

NestedModel NestedFromDescriptor(int descriptor, const std::filesystem::path& name,
                                 const OpenOptions& options) {
  return NestedOf(ValueOrRaise(OpenDescriptor(descriptor, StringOf(name))), options);
}

NestedModel NestedFromStream(nb::handle fill, const OpenOptions& options) {
  return NestedOf(std::make_shared<CallbackSource>(fill), options);
}

nb::tuple NodeToPython(const Node& node) {
  const nb::object number =
      node.kind == Node::Kind::kFloat ? nb::cast(node.real) : nb::cast(node.integer);
  return nb::make_tuple(static_cast<int>(node.kind), number,
                        nb::bytes(node.text.data(), node.text.size()), node.items, node.contents,
                        node.state, node.is_parameter, node.requires_grad);
}

// The nodes, and then what Model.load gives.
nb::tuple LoadNestedModel(const NestedModel& model, LoadOptions options, const Selection& selection,
                          nb::handle progress) {
  options.selection = selection;
  options.progress = ProgressReporter(progress);
  LoadedNested result = Run([&] { return LoadNested(model, options); });
  const nb::tuple values = LoadedToPython(std::move(result.loaded), options);
  return nb::make_tuple(ListOfEach(result.tree.nodes, NodeToPython), values[0], values[1]);
}

}  // namespace

Tree TreeFromPython(const nb::list& nodes) {
  Tree tree;
  tree.nodes.reserve(nodes.size());
  for (const nb::handle fields : nodes) {
    Node& node = tree.nodes.emplace_back();
    node.kind = static_cast<Node::Kind>(nb::cast<std::uint8_t>(fields[0]));
    if (node.kind == Node::Kind::kFloat) {
      node.real = nb::cast<double>(fields[1]);
    } else {
      node.integer = nb::cast<std::int64_t>(fields[1]);
    }
    node.text = FromBytes(nb::cast<nb::bytes>(fields[2]));
    node.items = nb::cast<std::vector<NodeId>>(fields[3]);
    if (!fields[5].is_none()) node.state = nb::cast<NodeId>(fields[5]);
  }
  return tree;
}

void BindNested(nb::module_& module) {
  using nb::arg;
  nb::class_<NestedModel>(module, "NestedModel")
      .def_static("from_path", NestedFromPath, arg(), arg(), arg().none())
      .def_static("from_memory", NestedFromMemory, nb::keep_alive<0, 1>())
      .def_static("from_descriptor", NestedFromDescriptor)
      .def_static("from_stream", NestedFromStream, nb::keep_alive<0, 1>())
      .def_ro("model", &NestedModel::model)
      .def_prop_ro("has_tree", [](const NestedModel& self) { return self.tree.has_value(); })
      .def("load", LoadNestedModel, arg(), arg(), arg().none());
}

}  // namespace loadcombine::python
