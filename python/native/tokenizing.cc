// Tokenizers, the conditioner and the built-in classes of the registry.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "core/status.h"
#include "loadcombine/tokenizer/conditioner.h"
#include "loadcombine/tokenizer/registry.h"
#include "python/native/bindings.h"
#include "text/tokenizer/import/file_names.h"

namespace loadcombine::python {
namespace {

namespace fs = std::filesystem;

// Caches a Python int for each id. Creating them for every call would take as long as encoding.
class PythonTokenizer {
 public:
  explicit PythonTokenizer(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  const Tokenizer* operator->() const { return &tokenizer_; }

  nb::object ListOf(std::span<const std::int32_t> ids) {
    if (ints_.empty()) ints_.resize(tokenizer_.size());
    nb::object list = Steal(PyList_New(std::ssize(ids)));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      nb::object other;  // For a pad id of the caller's.
      nb::object& made = static_cast<std::size_t>(ids[i]) < ints_.size() ? ints_[ids[i]] : other;
      if (!made.is_valid()) made = nb::int_(ids[i]);
      PyList_SetItem(list.ptr(), static_cast<Py_ssize_t>(i), made.inc_ref().ptr());
    }
    return list;
  }

 private:
  Tokenizer tokenizer_;
  std::vector<nb::object> ints_;
};

std::vector<TextInput> InputsOf(const nb::tuple& texts, const std::optional<nb::tuple>& pairs) {
  std::vector<TextInput> inputs;
  inputs.reserve(texts.size());
  for (const std::string_view text : Utf8OfEach(texts)) inputs.push_back({text});
  if (!pairs) return inputs;
  if (pairs->size() != inputs.size()) throw nb::value_error("there must be one pair for each text");
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].pair = Utf8Of((*pairs)[i]);
  return inputs;
}

nb::tuple EncodeOne(PythonTokenizer& self, nb::handle text, nb::handle pair,
                    EncodeOptions options) {
  options.with_masks = false;
  TextInput input{Utf8Of(text)};
  if (!pair.is_none()) input.pair = Utf8Of(pair);
  // Reacquiring the GIL from another thread can take far longer than encoding a short text.
  constexpr std::size_t kMinBytesToReleaseGil = 1024;
  const auto encode = [&] { return self->Encode(input, options); };
  const bool is_short = input.text.size() + input.pair.value_or("").size() < kMinBytesToReleaseGil;
  const Encoding encoding = is_short ? ValueOrRaise(encode()) : Run(encode);
  return nb::make_tuple(self.ListOf(encoding.ids), encoding.excess);
}

nb::object ArrayOf(auto values, std::initializer_list<std::size_t> shape) {
  using Values = decltype(values);
  values.reserve(1);  // NumPy takes a null pointer as a request to allocate.
  auto held = std::make_unique<Values>(std::move(values));
  auto* const data = held->data();
  const nb::capsule owner(held.get(), [](void* p) noexcept { delete static_cast<Values*>(p); });
  (void)held.release();
  return nb::ndarray<nb::numpy, typename Values::value_type>(data, shape, owner).cast();
}

// Returns an array of ids for each row, and an array of the rows' excess counts.
nb::tuple EncodeRows(const PythonTokenizer& self, const nb::tuple& texts,
                     const std::optional<nb::tuple>& pairs, EncodeOptions options) {
  options.with_masks = false;
  const std::vector<TextInput> inputs = InputsOf(texts, pairs);
  std::vector<Encoding> rows = Run([&] { return self->EncodeBatch(inputs, options); });
  nb::list arrays;
  std::vector<std::size_t> excess;
  for (Encoding& row : rows) {
    const std::size_t count = row.ids.size();
    arrays.append(ArrayOf(std::move(row.ids), {count}));
    excess.push_back(row.excess);
  }
  return nb::make_tuple(arrays, ArrayOf(std::move(excess), {rows.size()}));
}

nb::tuple EncodeAsMatrix(const PythonTokenizer& self, const nb::tuple& texts,
                         const std::optional<nb::tuple>& pairs, const EncodeOptions& options) {
  const std::vector<TextInput> inputs = InputsOf(texts, pairs);
  TokenMatrix all = Run([&] { return self->EncodeMatrix(inputs, options); });
  const std::size_t rows = all.rows, columns = all.columns;
  const bool has_offsets = options.offsets != OffsetUnit::kNone;
  return nb::make_tuple(
      ArrayOf(std::move(all.ids), {rows, columns}), ArrayOf(std::move(all.mask), {rows, columns}),
      ArrayOf(std::move(all.type_ids), {rows, columns}), ArrayOf(std::move(all.excess), {rows}),
      has_offsets ? ArrayOf(std::move(all.offsets), {rows, columns, 2}) : nb::none(),
      has_offsets ? ArrayOf(std::move(all.word_ids), {rows, columns}) : nb::none());
}

template <typename Source>
PythonTokenizer LoadFrom(const Source& source, const TokenizerOptions& options) {
  return PythonTokenizer(Run([&] { return Tokenizer::Load(source, options); }));
}

// The tokenizer, and for a conditioner its two lists of ids and whether it lacks pinyin tables.
nb::tuple PartsOf(const TextEncoder& built) {
  const auto* conditioner = dynamic_cast<const Conditioner*>(&built);
  const std::vector<std::int32_t> none;
  return nb::make_tuple(PythonTokenizer(dynamic_cast<const Tokenizer&>(built)),
                        conditioner != nullptr ? conditioner->type_token_ids() : none,
                        conditioner != nullptr ? conditioner->structure_ids() : none,
                        conditioner != nullptr && conditioner->lacks_pinyin_tables());
}

template <typename Value>
std::optional<Value> ParseChoice(std::optional<Value> (*parse)(std::string_view), const char* what,
                                 std::optional<std::string_view> name) {
  if (!name) return std::nullopt;
  if (const std::optional<Value> value = parse(*name)) return value;
  throw nb::value_error(Cat(what, ", not \"", *name, "\"").c_str());
}

void BindEncodeOptions(nb::module_& module) {
  nb::enum_<Side>(module, "Side").value("right", Side::kRight).value("left", Side::kLeft);
  nb::enum_<Truncation::From>(module, "From")
      .value("longest", Truncation::From::kLongest)
      .value("first", Truncation::From::kFirst)
      .value("second", Truncation::From::kSecond);
  nb::enum_<Truncation::Overflow>(module, "Overflow")
      .value("truncate", Truncation::Overflow::kCut)
      .value("warn", Truncation::Overflow::kKeep)
      .value("fail", Truncation::Overflow::kFail);
  nb::class_<Truncation>(module, "Truncation")
      .def(nb::init<std::size_t, Truncation::From, Side, Truncation::Overflow>())
      .def_ro("overflow", &Truncation::overflow);
  nb::class_<Padding>(module, "Padding")
      .def(nb::init<std::optional<std::size_t>, std::size_t, Side, std::optional<std::int32_t>,
                    std::int32_t>(),
           nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<EncodeOptions>(module, "EncodeOptions")
      .def_rw("add_special_tokens", &EncodeOptions::add_special_tokens)
      .def_rw("match_special_tokens", &EncodeOptions::match_special_tokens)
      .def_rw("truncation", &EncodeOptions::truncation, nb::for_setter(nb::arg().none()))
      .def_rw("padding", &EncodeOptions::padding, nb::for_setter(nb::arg().none()))
      .def_rw("threads", &EncodeOptions::threads)
      .def("want_offsets", [](EncodeOptions& self) { self.offsets = OffsetUnit::kCodePoints; });
}

void BindRegistry(nb::module_& module) {
  using Values = std::map<std::string, Setting>;
  using Key = std::tuple<std::string, Setting, std::string>;
  module.def("parse_settings", [](std::string_view yaml) {
    return ValueOrRaise(TokenizerSettings::Parse(yaml)).values;
  });
  module.def("read_settings", [](const fs::path& path, const Limits& limits) {
    return ValueOrRaise(TokenizerSettings::Read(path, limits)).values;
  });
  module.def("keys_of_class", [](std::string_view name) {
    std::vector<Key> keys;
    for (const TokenizerClass::Key& key : ValueOrRaise(TokenizerRegistry().Find(name)).keys)
      keys.emplace_back(key.name, key.default_value, key.description);
    return keys;
  });
  module.def("template_of", [](const std::string& name, const std::vector<Key>& keys) {
    TokenizerClass described{name};
    for (const auto& [key, default_value, description] : keys)
      described.keys.push_back({key, default_value, description});
    return described.Template();
  });
  module.def(
      "build_tokenizer", [](const Values& values, const fs::path& folder, const Limits& limits) {
        return PartsOf(*Run([&] { return TokenizerRegistry().Build({values, folder, limits}); }));
      });
  module.def("read_token_list",
             [](const fs::path& path) { return ValueOrRaise(ReadTokenList(path)); });
}

}  // namespace

void BindTokenizing(nb::module_& module) {
  using nb::arg;
  using Self = const PythonTokenizer&;
  BindEncodeOptions(module);
  BindRegistry(module);
  module.attr("SENTENCEPIECE_FILE_NAMES") = std::vector<std::string>(
      text::kSentencePieceFileNames.begin(), text::kSentencePieceFileNames.end());
  nb::class_<TokenizerOptions>(module, "TokenizerOptions")
      .def(
          "__init__",
          [](TokenizerOptions* self, std::optional<std::string_view> clean,
             std::optional<bool> lowercase, const std::optional<std::string>& vocabulary,
             const Limits& limits, const std::optional<std::string>& tiktoken) {
            new (self) TokenizerOptions{
                ParseChoice(CleaningFromName,
                            "clean must be none, whitespace, lower or canonicalize", clean),
                lowercase, vocabulary, limits, tiktoken};
          },
          arg().none(), arg().none(), arg().none(), arg(), arg().none());
  nb::class_<PythonTokenizer>(module, "Tokenizer")
      .def_static("from_path", LoadFrom<fs::path>)
      .def_static("from_model", LoadFrom<Model>)
      .def_static("from_memory",
                  [](const Bytes& bytes, const TokenizerOptions& options) {
                    return LoadFrom(OpenMemory(ViewOf(bytes)), options);
                  })
      .def("encode", EncodeOne, arg().none(), arg().none(), arg())
      .def("encode_rows", EncodeRows, arg(), arg().none(), arg())
      .def("encode_matrix", EncodeAsMatrix, arg(), arg().none(), arg())
      .def("decode", [](Self self, const std::vector<std::int32_t>& ids,
                        bool skip) { return Run([&] { return self->Decode(ids, skip); }); })
      .def("defaults", [](Self self) { return self->defaults(); })
      .def("sides",
           [](Self self) { return std::tuple(self->sides().truncation, self->sides().padding); })
      .def("size", [](Self self) { return self->size(); })
      .def("special_ids",
           [](Self self) {
             const auto [start, end, pad, unknown, comma] = self->special_ids();
             return std::tuple(start, end, pad, unknown, comma);
           })
      .def("id_of", [](Self self, nb::handle token) { return self->IdOf(Utf8Of(token)); })
      .def("token_of", [](Self self, std::int64_t id) { return self->TokenOf(id); })
      .def("warnings", [](Self self) { return self->warnings(); })
      .def("pack", [](Self self) { return Run([&] { return self->Pack(); }); });
  module.def(
      "load_conditioner",
      [](const fs::path& source, std::vector<std::string> added,
         std::optional<std::vector<std::string>> types, std::optional<fs::path> pinyin,
         bool keep_han, std::optional<bool> legacy, std::optional<std::size_t> max_len,
         std::optional<std::string_view> overflow) {
        const ConditionerOptions options{
            std::move(added),
            std::move(types),
            std::move(pinyin),
            keep_han,
            legacy,
            max_len,
            ParseChoice(OverflowFromName, "overflow must be warn, truncate or fail", overflow)};
        return PartsOf(Run([&] { return Conditioner::Load(source, options); }));
      },
      arg(), arg(), arg().none(), arg().none(), arg(), arg().none(), arg().none(), arg().none());
}

}  // namespace loadcombine::python
