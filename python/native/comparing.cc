// Comparing models, with the GIL released.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/platform/paths.h"
#include "frontend/diff_files.h"
#include "python/native/bindings.h"

namespace loadcombine::python {
namespace {

frontend::DiffInput DiffInputOf(const Model& model, nb::handle open_by_layer) {
  if (open_by_layer.is_none()) return {model};
  return {model, [open_by_layer] { return ResultOf<Model>(open_by_layer); }};
}

// These two give the fields of the classes in _comparing.py.

nb::tuple FieldsOfPair(const RecordPair& pair) {
  return nb::make_tuple(ToStr(pair.first), ToStr(pair.second), NameOf(pair.method),
                        NameOf(pair.layout), pair.is_equal, pair.is_ambiguous, pair.largest);
}

nb::tuple FieldsOfDifference(const Difference& each) {
  const auto text_or_none = [](const std::string& text) {
    return text.empty() ? nb::none() : ToStr(text);
  };
  return nb::make_tuple(ToStr(each.key), NameOf(each.kind), text_or_none(each.first),
                        text_or_none(each.second), each.count, each.total, each.largest,
                        each.relative, NameOf(each.layout),
                        each.found_as ? ToStr(*each.found_as) : nb::none(), each.is_constant);
}

nb::dict DiffOf(const Model& first, nb::handle open_first, const Model& second,
                nb::handle open_second, std::optional<bool> layer_names,
                const std::optional<std::filesystem::path>& rules, double atol, double rtol) {
  frontend::DiffRequest request{.first = DiffInputOf(first, open_first),
                                .second = DiffInputOf(second, open_second),
                                .layer_names = layer_names,
                                .options = {.atol = atol, .rtol = rtol},
                                .option_names = {.no_program = "program=False",
                                                 .rename = "rename=",
                                                 .tolerances = "atol and rtol",
                                                 .program = "program=",
                                                 .whole_entry = "entry=\".\""}};
  if (rules) request.options.rename = {StringOf(*rules)};
  const frontend::DiffResult result = RunGuarded([&] { return frontend::DiffModels(request); });

  const Comparison& comparison = result.comparison;
  nb::dict fields;
  fields["verdict"] = NameOf(comparison.verdict);
  fields["summary"] = ToStr(result.summary);
  fields["notes"] = ListOfEach(result.notes, ToStr);
  fields["pairs"] = ListOfEach(comparison.pairing, FieldsOfPair);
  fields["differences"] = ListOfEach(comparison.differences, FieldsOfDifference);
  fields["accepted"] = ListOfEach(comparison.accepted, FieldsOfDifference);
  fields["dropped"] = ListOfEach(comparison.dropped, ToStr);
  fields["warnings"] = ListOfEach(comparison.warnings, ToStr);
  return fields;
}

}  // namespace

void BindComparing(nb::module_& module) {
  using nb::arg;
  module.def("diff", DiffOf, arg(), arg().none(), arg(), arg().none(), arg().none(), arg().none(),
             arg(), arg());
}

}  // namespace loadcombine::python
