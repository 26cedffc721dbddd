#include "convert/compare/name_pairing.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "convert/transform/variable_names.h"
#include "convert/views/payloads.h"
#include "core/interruption.h"
#include "core/status.h"
#include "serialize/load/upcoming_records.h"
#include "serialize/model/index.h"

namespace loadcombine {
namespace {

using Method = RecordPair::Method;

bool HasNames(std::span<const Record> records) {
  return std::ranges::any_of(records, [](const Record& record) { return record.name.has_value(); });
}

bool IsLayerName(const ComparedModel& model, const std::string& key) {
  const auto variable = model.variables.find(key);
  return model.is_export && variable != model.variables.end() && variable->second != key;
}

// The copy grows as the bytes arrive, since a pipe's header can claim any size.
absl::StatusOr<Record> CopiedToMemory(const Record& record) {
  constexpr std::uint64_t kStepBytes = 1 << 20;
  RunReader reader;
  std::string bytes;
  for (std::uint64_t done = 0; done < record.bytes; done += kStepBytes) {
    bytes.resize(std::min(done + kStepBytes, record.bytes));
    const auto step = std::as_writable_bytes(std::span(bytes)).subspan(done);
    LC_RETURN_IF_ERROR(reader.Read(record, done, step));
  }
  return WithPayload(record, OwnMemory(std::move(bytes), record.source->name()));
}

// Takes one model's records in order, and looks each up among those of the other.
class NameWalker {
 public:
  static constexpr std::uint64_t kMaxKeptBytes = 512 << 20;

  NameWalker(std::size_t walked, Pairing& pairing, RecordComparer& comparer)
      : walked_(walked), pairing_(pairing), comparer_(comparer) {
    for (const ComparedRecord& each : listed())
      positions_.emplace(KeyOf(each.record), &each - listed().data());
  }

  absl::Status Take(const Record& record) {
    std::vector<ComparedRecord>& walked = pairing_.models[walked_].records;
    const std::size_t position = walked.size();
    ComparedRecord& taken = walked.emplace_back(ComparedRecord{record});

    const std::string key = KeyOf(record);
    const std::size_t other = PartnerOf(record, position);
    const bool has_partner = other < listed().size();
    if (!taken.can_be_read() && !(has_partner && listed()[other].record.shape == record.shape))
      LC_RETURN_IF_ERROR(Keep(taken.record));
    if (!has_partner) return absl::OkStatus();

    const bool is_layer =
        IsLayerName(pairing_.models[0], key) || IsLayerName(pairing_.models[1], key);
    const Method by_name = is_layer ? Method::kLayerName : Method::kName;
    Both<std::size_t> positions = {position, other};
    if (walked_ == 1) std::swap(positions[0], positions[1]);
    return pairing_.CompareAndAdd(positions, pairing_.by_position ? Method::kPosition : by_name,
                                  comparer_);
  }

  // For a model that can seek. Each side has a window of its own, as the two are read in step.
  absl::Status TakeAll(std::span<const Record> records) {
    constexpr ReadAheadOptions kHalf{.window_bytes = ReadAheadOptions::kMaxWindowBytes / 2};
    ReadAhead of_walked(kHalf), of_listed(kHalf);
    for (const Record& record : records) {
      const std::size_t other = PartnerOf(record, &record - records.data());
      if (other >= listed().size()) continue;
      AddPayload(record, of_walked);
      AddPayload(listed()[other].record, of_listed);
    }
    of_walked.Start();
    of_listed.Start();

    for (const Record& record : records) {
      LC_RETURN_IF_ERROR(CheckInterruptionAt(&record - records.data()));
      LC_RETURN_IF_ERROR(Take(record));
    }
    return absl::OkStatus();
  }

  // Among the listed records. It is past their end if there is none.
  std::size_t PartnerOf(const Record& record, std::size_t position) const {
    if (pairing_.by_position) return position;
    const auto named = positions_.find(KeyOf(record));
    return named == positions_.end() ? SIZE_MAX : named->second;
  }

  std::size_t passed_over() const { return passed_over_; }

 private:
  const std::vector<ComparedRecord>& listed() const { return pairing_.models[1 - walked_].records; }

  absl::Status Keep(Record& record) {
    if (record.bytes > kMaxKeptBytes - kept_bytes_) {
      ++passed_over_;
      return absl::OkStatus();
    }
    kept_bytes_ += record.bytes;
    LC_ASSIGN_OR_RETURN(record, CopiedToMemory(record));
    return absl::OkStatus();
  }

  std::size_t walked_;
  Pairing& pairing_;
  RecordComparer& comparer_;
  std::unordered_map<std::string, std::size_t> positions_;
  std::uint64_t kept_bytes_ = 0;
  std::size_t passed_over_ = 0;
};

// Tied weights are several records of one variable. A record that no table lists may be named
// after its variable.
std::map<std::string, std::vector<std::size_t>> RecordsByVariable(const ComparedModel& model) {
  std::map<std::string, std::vector<std::size_t>> records;
  for (const ComparedRecord& each : model.records) {
    const std::string key = KeyOf(each.record);
    const auto variable = model.variables.find(key);
    records[variable == model.variables.end() ? key : variable->second].push_back(
        &each - model.records.data());
  }
  return records;
}

}  // namespace

absl::StatusOr<Pairing> PairByName(const Model& first, const Model& second,
                                   RecordComparer& comparer) {
  const Both<const Model*> models = {&first, &second};
  const std::size_t walked = CanSeek(second) ? 0 : 1;
  Pairing pairing;
  for (const std::size_t side : {0, 1}) {
    pairing.models[side].variables = InfoOf(*models[side]).variables;
    pairing.models[side].is_export = models[side]->program.has_value();
  }

  std::vector<Record> upcoming;
  if (CanSeek(*models[walked])) {
    LC_ASSIGN_OR_RETURN(upcoming, WalkRecords(*models[walked]));
  }
  LC_ASSIGN_OR_RETURN(std::vector<Record> listed, WalkRecords(*models[1 - walked]));
  const bool listed_has_names = HasNames(listed);
  for (Record& record : listed) pairing.models[1 - walked].records.push_back({std::move(record)});

  NameWalker walker(walked, pairing, comparer);
  if (!upcoming.empty()) {
    pairing.by_position = !listed_has_names || !HasNames(upcoming);
    LC_RETURN_IF_ERROR(walker.TakeAll(upcoming));
  } else {
    const auto take = [&](const Record& record) {
      // A pipe's first record tells whether it has names.
      if (pairing.models[walked].records.empty())
        pairing.by_position = !listed_has_names || !record.name;
      return walker.Take(record);
    };
    LC_RETURN_IF_ERROR(WalkRecords(*models[walked], take).status());
  }

  if (walker.passed_over() > 0) {
    pairing.warnings.push_back(Cat(
        models[walked]->parts[0].source->name(), ": ", Counted(walker.passed_over(), "record"),
        " could pair only by name and as stored, since at most ", NameWalker::kMaxKeptBytes >> 20,
        " MiB of a pipe or a compressed file are kept; compare an unpacked file"));
  }
  return pairing;
}

absl::Status PairByVariable(Pairing& pairing, RecordComparer& comparer) {
  // Between two checkpoints, layers of other names are a difference, whatever their variables.
  const auto is_checkpoint = [](const ComparedModel& model) {
    return !model.is_export && !model.variables.empty();
  };
  const auto is_all_paired = [](const ComparedModel& model) {
    return std::ranges::all_of(model.records, [](auto& each) { return each.partner.has_value(); });
  };
  if (std::ranges::all_of(pairing.models, is_checkpoint) ||
      std::ranges::all_of(pairing.models, is_all_paired))
    return absl::OkStatus();

  const std::array records = {RecordsByVariable(pairing.models[0]),
                              RecordsByVariable(pairing.models[1])};
  Both<std::set<std::string>> variables;
  for (const std::size_t side : {0, 1}) {
    for (const auto& entry : records[side]) variables[side].insert(entry.first);
  }

  // Where layers' names pair, they outrank the variables', which then add only tied weights.
  const auto has_table = [](const ComparedModel& model) { return !model.variables.empty(); };
  const bool adds_only_ties =
      !pairing.pairs.empty() && std::ranges::all_of(pairing.models, has_table);

  for (const auto& [of_first, of_second] : MatchVariables(variables[0], variables[1])) {
    const std::vector<std::size_t>& a = records[0].at(of_first);
    const std::vector<std::size_t>& b = records[1].at(of_second);
    const Method method = of_first == of_second ? Method::kVariableName : Method::kDeepcopy;
    const auto is_paired_so = [&](std::size_t i) {
      return std::ranges::binary_search(b, pairing.at(0, i).partner.value_or(SIZE_MAX));
    };
    if (adds_only_ties && std::ranges::none_of(a, is_paired_so)) continue;

    const auto add_if_new = [&](std::size_t i, std::size_t j) {
      const ComparedRecord &x = pairing.at(0, i), &y = pairing.at(1, j);
      if ((x.partner && y.partner) || !x.can_be_read() || !y.can_be_read()) return absl::OkStatus();
      return pairing.CompareAndAdd({i, j}, method, comparer);
    };
    for (const std::size_t i : a) LC_RETURN_IF_ERROR(add_if_new(i, b[0]));
    for (const std::size_t j : b) LC_RETURN_IF_ERROR(add_if_new(a[0], j));
  }
  return absl::OkStatus();
}

}  // namespace loadcombine
