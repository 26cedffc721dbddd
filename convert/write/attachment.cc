#include "convert/write/attachment.h"

#include <algorithm>

#include "convert/transform/reindex.h"
#include "convert/write/rewrite.h"
#include "core/status.h"
#include "loadcombine/vocab/unicode.h"

namespace loadcombine {
namespace {

namespace fs = std::filesystem;

// Every attachment has settings, which tells its records from a model's that only share a prefix.
absl::Status Attach(const Attachment& attachment, RecordList& index) {
  const auto has_prefix = [&](const Record& record) {
    return record.name && record.name->starts_with(attachment.prefix);
  };
  const auto first = std::ranges::find_if(index.records, has_prefix);
  if (first != index.records.end() &&
      std::ranges::count(index.records, attachment.prefix + "settings", KeyOf) == 0) {
    return InvalidArgument("its own ", Printable(KeyOf(*first)), " starts with \"",
                           attachment.prefix, "\", which is needed; rename it");
  }
  std::erase_if(index.records, has_prefix);
  index.records.insert(index.records.end(), attachment.records.begin(), attachment.records.end());
  return absl::OkStatus();
}

// A likely mistake is to save over the model, or the vocabulary, that the attachment came from.
absl::Status CheckHoldsOnly(const std::string& prefix, const fs::path& path) {
  LC_ASSIGN_OR_RETURN(const FileTree::Kind kind, LocalFiles().KindOf(path));
  if (kind != FileTree::Kind::kFile) return absl::OkStatus();
  LC_ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> file, OpenFile(path));
  const absl::StatusOr<std::vector<Record>> records = BuildIndex({.parts = {{file}}});
  const auto is_replaced = [&](const Record& record) { return KeyOf(record).starts_with(prefix); };
  if (file->size() == 0 || (records.ok() && std::ranges::all_of(*records, is_replaced)))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat(file->name(),
          ": this holds something else, which would be lost; name a new file, or add "
          "to a model with `convert --tokenizer`"));
}

}  // namespace

absl::StatusOr<Model> WithAttachments(Model model, std::span<const Attachment> attachments) {
  return Reindexed(std::move(model), [&](RecordList& index) {
    for (const Attachment& each : attachments) LC_RETURN_IF_ERROR(Attach(each, index));
    return absl::OkStatus();
  });
}

absl::Status SaveAttachment(Attachment attachment, const fs::path& path,
                            const WarningHandler& warn) {
  return WithoutExceptions([&] {
    LC_RETURN_IF_ERROR(CheckHoldsOnly(attachment.prefix, path));
    ConvertOptions options{.warn = warn};
    options.attachments.push_back(std::move(attachment));
    return Convert(WithRecords({}), path, options).status();
  });
}

absl::StatusOr<std::string> AttachmentToMemory(const Attachment& attachment) {
  return WithoutExceptions([&]() -> absl::StatusOr<std::string> {
    const Model model = WithRecords({{}, attachment.records});
    StringSink sink;
    LC_RETURN_IF_ERROR(RewriteInto(sink, model, "<memory>"));
    return std::move(sink.file);
  });
}

}  // namespace loadcombine
