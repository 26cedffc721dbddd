// Saves a tree. Its values become a model, which the usual write loop copies.
#include "convert/formats/pickle/tree_walk.h"
#include "convert/write/guards.h"
#include "convert/write/rewrite.h"
#include "convert/write/save_records.h"
#include "core/platform/paths.h"
#include "loadcombine/vocab/unicode.h"
#include "serialize/save/value_records.h"

namespace loadcombine {
namespace {

// Names each value by its path, and works out its header after the cast.
class ValueNamer final : public NamingWalk {
 public:
  ValueNamer(const Tree& source, std::vector<Record>& records, CastRules& rules,
             const Limits& bounds)
      : NamingWalk(source, bounds), records_(records), rules_(rules), headers_(records.size()) {}

  const std::vector<Record>& headers() const { return headers_; }

 private:
  absl::Status Enter(NodeId id) override {
    const Node& node = tree().nodes[id];
    if (!HasPayload(node) || headers_[node.integer].source != nullptr) return absl::OkStatus();
    Record& record = records_[node.integer];
    LC_ASSIGN_OR_RETURN(record.name, NewName());
    if (record.kind != RecordKind::kDense || !record.lod.empty())
      return AtPath(InvalidArgument("a pickle holds only dense tensors without a LoD"));
    LC_RETURN_IF_ERROR(AtPath(limits().Check(Limit::kRank, record.shape.size())));

    LC_ASSIGN_OR_RETURN(const Conversion conversion, ConversionForWriting(rules_, record));
    headers_[node.integer] = record;
    headers_[node.integer].dtype = conversion.to();
    return absl::OkStatus();
  }

  std::vector<Record>& records_;
  CastRules& rules_;
  std::vector<Record> headers_;
};

absl::Status CheckNestedSave(const Tree& tree, std::size_t values,
                             const std::filesystem::path& path, const SaveOptions& options) {
  if (path.extension() != ".pdparams" && path.extension() != ".pdopt")
    return InvalidArgument("only a .pdparams or .pdopt file holds a structure");
  if (options.index || options.fp16 == Fp16::kLikePaddle || !options.overwrite) {
    return InvalidArgument(
        "only a combined file can have an index, have its integers cast, or refuse to overwrite");
  }
  for (const Node& node : tree.nodes) {
    if (HasPayload(node) && static_cast<std::uint64_t>(node.integer) >= values)
      return InvalidArgument("the tree refers to value ", node.integer, " of ", values);
  }
  return options.limits.Check(Limit::kRecords, values);
}

absl::StatusOr<NestedWrite> PlanNestedSave(const Format& format, const Tree& tree,
                                           std::vector<Record>& records,
                                           const std::filesystem::path& path,
                                           const SaveOptions& options) {
  LC_RETURN_IF_ERROR(CheckNestedSave(tree, records.size(), path, options));
  LC_ASSIGN_OR_RETURN(CastRules rules,
                      RulesForWriting(options.fp16, options.dtype, options.keep_dtype));
  ValueNamer namer(tree, records, rules, options.limits);
  LC_RETURN_IF_ERROR(namer.Run());
  return format.write_nested(tree, namer.headers(), options.limits);
}

}  // namespace

absl::Status SaveNestedRecords(const Tree& tree, std::vector<Record> records,
                               const std::filesystem::path& path, const SaveOptions& options) {
  const Format& format = FormatNamed("pdparams");
  const absl::StatusOr<NestedWrite> plan = PlanNestedSave(format, tree, records, path, options);
  LC_RETURN_IF_ERROR(Annotate(Printable(StringOf(path)), plan.status()));
  RecordList list;
  for (const std::size_t position : plan->order) {
    list.records.push_back(std::move(records[position]));
    list.records.back().number = list.records.size() - 1;
  }
  Model model = WithRecords(std::move(list), {.limits = options.limits});
  LC_ASSIGN_OR_RETURN(model.warnings, GuardOutputAs(format, path));

  const ConvertOptions converting{
      .dtype = options.fp16 == Fp16::kFloating ? DataType::kFloat16 : options.dtype,
      .keep_dtype = options.keep_dtype,
      .progress = options.progress,
      .warn = options.warn};
  const auto make_writer = [&](ByteSink& sink, const WriteRequest& /*request*/) {
    return plan->make_writer(sink);
  };
  return Rewrite(model, path, converting, {}, make_writer).status();
}

absl::Status SaveNested(const Tree& tree, std::span<const ValueRef> values,
                        const std::filesystem::path& path, const SaveOptions& options) {
  return WithoutExceptions([&] {
    absl::StatusOr<std::vector<Record>> records = RecordsOfValues(values, options);
    if (!records.ok()) return Annotate(Printable(StringOf(path)), records.status());
    return SaveNestedRecords(tree, *std::move(records), path, options);
  });
}

}  // namespace loadcombine
