// Taggers.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "loadcombine/tagger/tagger.h"
#include "python/native/bindings.h"
#include "text/tagger/export/pack_check.h"

namespace loadcombine::python {
namespace {

// Builds the named tuples of _tagger.py. Building them in Python would take as long as the tagging.
class Results {
 public:
  Results(TaggerKind kind, nb::handle row_type) : kind_(kind), row_type_(row_type) {}

  nb::list RowsOf(const Tagged& tagged, std::string_view text) {
    nb::list rows;
    for (const auto& [range, type] : tagged.entities) rows.append(Row(text, range, Name(type)));
    if (kind_ == TaggerKind::kEntities) return rows;
    for (const TaggedWord& word : tagged.words) {
      rows.append(kind_ == TaggerKind::kSyntax
                      ? Row(text, word.range, nb::int_(word.head), Name(word.label))
                      : Row(text, word.range, Name(word.part_of_speech()), FeaturesOf(word)));
    }
    return rows;
  }

 private:
  template <typename... More>
  nb::object Row(std::string_view text, TextRange range, More... more) const {
    const std::string_view part = range.In(text);
    const nb::tuple arguments = nb::make_tuple(nb::make_tuple(
        nb::str(part.data(), part.size()), range.start, range.stop, std::move(more)...));

    // This is tuple.__new__(row_type, fields). A named tuple's own __new__ is slow Python code.
    static const auto tuple_new =
        reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
    return Steal(
        tuple_new(reinterpret_cast<PyTypeObject*>(row_type_.ptr()), arguments.ptr(), nullptr));
  }

  nb::object Name(std::string_view label) {
    nb::object& name = names_[label];
    if (!name.is_valid()) name = nb::str(label.data(), label.size());
    return name;
  }

  nb::object FeaturesOf(const TaggedWord& word) {
    const auto [entry, is_new] = features_.try_emplace(word.features());
    nb::dict& features = entry->second;
    if (is_new) {
      for (const auto& [key, value] : word.FeatureList()) features[Name(key)] = Name(value);
    }
    return Steal(PyDict_Copy(features.ptr()));
  }

  TaggerKind kind_;
  nb::handle row_type_;
  std::unordered_map<std::string_view, nb::object> names_;
  std::unordered_map<std::string_view, nb::dict> features_;
};

nb::list ListsOf(const Tagger& tagger, const std::vector<Tagged>& all, const auto& texts,
                 nb::handle row_type) {
  if (PyType_Check(row_type.ptr()) == 0 ||
      PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(row_type.ptr()), &PyTuple_Type) == 0)
    throw nb::type_error("rows must be named tuples");
  Results results(tagger.kind(), row_type);
  nb::list lists;
  for (std::size_t i = 0; i < all.size(); ++i) lists.append(results.RowsOf(all[i], texts[i]));
  return lists;
}

nb::list TagTexts(const Tagger& self, const nb::tuple& texts, std::size_t threads,
                  nb::handle row_type) {
  const std::vector<std::string_view> views = Utf8OfEach(texts);
  return ListsOf(self, Run([&] { return self.TagBatch(views, threads); }), views, row_type);
}

nb::list TagSentences(const Tagger& self, const std::vector<nb::tuple>& sentences,
                      std::size_t threads, nb::handle row_type) {
  std::vector<std::vector<std::string_view>> words;
  std::vector<std::string> joined;
  for (const nb::tuple& sentence : sentences) {
    std::string& text = joined.emplace_back();
    for (const std::string_view word : words.emplace_back(Utf8OfEach(sentence)))
      text.append(word).append(" ");
  }
  return ListsOf(self, Run([&] { return self.TagWords(words, threads); }), joined, row_type);
}

}  // namespace

void BindTagging(nb::module_& module) {
  nb::class_<Tagger>(module, "Tagger")
      .def_static("from_model",
                  [](const Model& model, bool maps) {
                    return Run([&] {
                      return Tagger::Load(model, maps ? LoadMode::kMap : LoadMode::kCopy);
                    });
                  })
      .def("kind", [](const Tagger& self) { return NameOf(self.kind()); })
      .def("tag_texts", TagTexts)
      .def("tag_sentences", TagSentences);
  module.def("split_words", [](nb::handle text) {
    nb::list ranges;
    for (const TextRange& range : ValueOrRaise(SplitWords(Utf8Of(text))))
      ranges.append(nb::make_tuple(range.start, range.stop));
    return ranges;
  });
  module.def("check_not_a_pack", [](const std::filesystem::path& path, const Limits& limits) {
    RaiseIfError(CheckNotATaggerPack(path, limits));
  });
}

}  // namespace loadcombine::python
