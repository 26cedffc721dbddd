#include "convert/transform/reindex.h"

#include "convert/formats/carried_metadata.h"
#include "core/status.h"
#include "serialize/io/memory_source.h"
#include "serialize/model/index.h"

namespace loadcombine {

absl::StatusOr<Model> Reindexed(Model model, absl::FunctionRef<absl::Status(ReadyIndex&)> edit) {
  ReadyIndex index;
  if (model.index) {
    index = *model.index;
  } else {
    for (ModelPart& part : model.parts) {
      if (part.source == nullptr) continue;  // BuildIndex reports it.
      LC_ASSIGN_OR_RETURN(part.source, Seekable(part.source, model.limits));
    }
    LC_ASSIGN_OR_RETURN(index.records,
                        WhileUnchanged(model.parts, [&] { return BuildIndex(model); }));
    index.format = FormatOf(model, index.records);
    index.metadata = MetadataOf(model, index.records);
    if (model.program) index.context[kLayoutKey] = kPaddleLayout;
  }
  LC_RETURN_IF_ERROR(
      Within(model.parts.empty() ? "the model" : model.parts[0].source->name(), edit(index)));
  model.index = std::make_shared<ReadyIndex>(std::move(index));
  return model;
}

absl::StatusOr<Model> Indexed(Model model) {
  return Reindexed(std::move(model), [](ReadyIndex&) { return absl::OkStatus(); });
}

}  // namespace loadcombine
