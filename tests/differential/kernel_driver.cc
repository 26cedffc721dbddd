// Runs our kernels on a request from listing.h. On failure it prints the status and exits with 1.
//
// It also takes "resave MODEL OUT", which loads a model with its program and saves it again.
#include <iostream>

#include "listing.h"
#include "loadcombine/loadcombine.h"

namespace loadcombine {
namespace {

listing::Item ItemOf(const RawTensor& raw) {
  listing::Item item;
  if (const auto* vocab = raw.Get<Vocab>()) {
    item.kind = 'v';
    for (const auto& [token, id] : *vocab) item.tokens.emplace_back(token, id);
    return item;
  }
  const DenseTensor& tensor = *raw.Get<DenseTensor>();
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(tensor.data());
  item.dtype = static_cast<int>(tensor.dtype());
  item.shape.assign(tensor.shape().begin(), tensor.shape().end());
  item.lod = tensor.lod();
  item.payload.assign(bytes, bytes + tensor.nbytes());
  return item;
}

RawTensor RawOf(const listing::Item& item) {
  RawTensor raw;
  if (item.kind == 'v') {
    Vocab& vocab = *raw.GetMutable<Vocab>() = Vocab(VocabMode::kByteExact);
    for (const auto& [token, id] : item.tokens) vocab.Add(ToUtf8(token).value(), id);
  } else {
    *raw.GetMutable<DenseTensor>() =
        DenseTensor::FromBytes(DataTypeFromCode(item.dtype).value(),
                               Shape(item.shape.begin(), item.shape.end()),
                               std::as_bytes(std::span(item.payload)), item.lod)
            .value();
  }
  return raw;
}

template <typename Held>
std::vector<Held*> HeldBy(std::vector<RawTensor>& all) {
  std::vector<Held*> held;
  for (RawTensor& raw : all) {
    if constexpr (std::is_same_v<std::remove_const_t<Held>, ExtendedTensor>) {
      held.push_back(&raw);
    } else {
      held.push_back(raw.GetMutable<std::remove_const_t<Held>>());
    }
  }
  return held;
}

absl::Status RunLoad(const listing::Request& request) {
  std::vector<RawTensor> out(request.kinds.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (request.kinds[i] == 'v') out[i].GetMutable<Vocab>();
  }
  const auto run = [&](auto kernel, const auto& outputs) {
    return kernel(CPUContext(), request.PathOrBytes(), request.fp16, request.memory, outputs);
  };
  absl::Status status =
      request.OnlyOf('d') ? run(LoadCombineKernel<float, CPUContext>, HeldBy<DenseTensor>(out))
      : request.OnlyOf('v')
          ? run(LoadCombineVocabKernel<float, CPUContext>, HeldBy<Vocab>(out))
          : run(LoadCombineExtendedKernel<float, CPUContext>, HeldBy<ExtendedTensor>(out));
  if (!status.ok()) return status;
  std::vector<listing::Item> items;
  for (const RawTensor& raw : out) items.push_back(ItemOf(raw));
  listing::Write(items, request.listing);
  return status;
}

absl::Status RunSave(listing::Request request) {
  std::vector<RawTensor> in;
  for (const listing::Item& item : listing::Read(request.listing)) {
    in.push_back(RawOf(item));
    request.kinds += item.kind;
  }
  RawTensor bytes;
  const auto run = [&](auto kernel, const auto& inputs) {
    return kernel(CPUContext(), inputs, request.file, true, request.fp16, request.memory, &bytes);
  };
  absl::Status status =
      request.OnlyOf('d') ? run(SaveCombineKernel<float, CPUContext>, HeldBy<const DenseTensor>(in))
      : request.OnlyOf('v')
          ? run(SaveCombineVocabKernel<float, CPUContext>, HeldBy<const Vocab>(in))
          : run(SaveCombineExtendedKernel<float, CPUContext>, HeldBy<const ExtendedTensor>(in));
  if (status.ok() && request.memory) std::ofstream(request.file) << *bytes.Get<std::string>();
  return status;
}

absl::Status Run(char** words) {
  if (std::string(words[0]) == "resave") {
    const absl::StatusOr<Loaded> loaded = Load(words[1], {.vocab_mode = VocabMode::kByteExact});
    return loaded.ok() ? Save(RefsTo(loaded->values), words[2]) : loaded.status();
  }
  const listing::Request request(words);
  return request.is_load ? RunLoad(request) : RunSave(request);
}

}  // namespace
}  // namespace loadcombine

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape): a crash fails the test.
  const absl::Status status = loadcombine::Run(argv + 1);
  if (!status.ok()) std::cout << status;
  return status.ok() ? 0 : 1;
}
