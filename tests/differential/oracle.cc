// Runs Paddle's own kernels on a request from listing.h. The tests compile this against the
// installed wheel and call it from a process that has imported paddle.
#include <cstring>
#include <deque>
#include <map>

#include "listing.h"
#include "paddle/phi/core/raw_tensor.h"
#include "paddle_kernels.h"

namespace {

// The wheel's inline converters lack these three, which its serialiser knows.
const std::map<int, phi::DataType> kUnsigned = {
    {36, phi::DataType::UINT16}, {37, phi::DataType::UINT32}, {38, phi::DataType::UINT64}};

int CodeOf(phi::DataType dtype) {
  for (const auto& [code, candidate] : kUnsigned) {
    if (candidate == dtype) return code;
  }
  return phi::TransToProtoVarType(dtype);
}

phi::DataType DataTypeOf(int code) {
  return kUnsigned.count(code) != 0 ? kUnsigned.at(code) : phi::TransToPhiDataType(code);
}

listing::Item ItemOf(const phi::DenseTensor& tensor) {
  listing::Item item;
  item.dtype = CodeOf(tensor.dtype());
  item.shape = common::vectorize(tensor.dims());
  item.lod = tensor.lod();
  item.payload.resize(tensor.numel() * phi::SizeOf(tensor.dtype()));
  if (!item.payload.empty()) std::memcpy(item.payload.data(), tensor.data(), item.payload.size());
  return item;
}

listing::Item ItemOf(const phi::Vocab& vocab) {
  listing::Item item;
  item.kind = 'v';
  item.tokens.assign(vocab.begin(), vocab.end());
  return item;
}

void RunLoad(const listing::Request& request) {
  std::deque<phi::RawTensor> out;
  std::vector<phi::DenseTensor*> tensors;
  std::vector<phi::Vocab*> vocabs;
  std::vector<phi::ExtendedTensor*> all;
  for (const char kind : request.kinds) {
    all.push_back(&out.emplace_back());
    if (kind == 'v') vocabs.push_back(out.back().GetMutable<phi::Vocab>());
    if (request.OnlyOf('d')) tensors.push_back(out.back().GetMutable<phi::DenseTensor>());
  }
  const std::string from = request.PathOrBytes();
  if (request.OnlyOf('d')) {
    phi::LoadCombineKernel<float>(PaddleCpu(), from, request.fp16, request.memory, tensors);
  } else if (request.OnlyOf('v')) {
    phi::LoadCombineVocabKernel<float>(PaddleCpu(), from, request.fp16, request.memory, vocabs);
  } else {
    phi::LoadCombineExtendedKernel<float>(PaddleCpu(), from, request.fp16, request.memory, all);
  }
  std::vector<listing::Item> items;
  for (const phi::RawTensor& raw : out) {
    items.push_back(raw.IsType<phi::Vocab>() ? ItemOf(raw.Get<phi::Vocab>())
                                             : ItemOf(raw.Get<phi::DenseTensor>()));
  }
  listing::Write(items, request.listing);
}

// Paddle cannot write a mixed file: the items must all be of one kind.
void RunSave(const listing::Request& request) {
  std::deque<phi::RawTensor> storage;
  std::vector<const phi::DenseTensor*> tensors;
  std::vector<const phi::ExtendedTensor*> vocabs;
  for (const listing::Item& item : listing::Read(request.listing)) {
    if (item.kind == 'v') {
      auto* vocab = storage.emplace_back().GetMutable<phi::Vocab>();
      for (const auto& [token, id] : item.tokens) vocab->emplace(token, id);
      vocabs.push_back(vocab);
      continue;
    }
    auto* tensor = storage.emplace_back().GetMutable<phi::DenseTensor>();
    tensor->Resize(common::make_ddim(item.shape));
    void* data = PaddleCpu().Alloc(tensor, DataTypeOf(item.dtype));
    if (!item.payload.empty()) std::memcpy(data, item.payload.data(), item.payload.size());
    tensor->set_lod(item.lod);
    tensors.push_back(tensor);
  }
  phi::RawTensor bytes;
  if (vocabs.empty()) {
    phi::SaveCombineTensorKernel<float>(PaddleCpu(), tensors, request.file, true, request.fp16,
                                        request.memory, &bytes);
  } else {
    phi::SaveCombineVocabKernel<float>(PaddleCpu(), vocabs, request.file, true, request.fp16,
                                       request.memory, &bytes);
  }
  if (request.memory) std::ofstream(request.file) << bytes.Get<std::string>();
}

}  // namespace

// Returns null, or Paddle's error, valid until the next call.
extern "C" const char* oracle_run(const char* const* words) {
  static std::string message;
  try {
    const listing::Request request(words);
    request.is_load ? RunLoad(request) : RunSave(request);
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
