#include "text/tokenizer/steps/normal_forms.h"

#include <utf8proc.h>

namespace loadcombine::text {
namespace {

std::int32_t CombiningClassOf(std::int32_t point) {
  return utf8proc_get_property(point)->combining_class;
}

std::optional<char32_t> Composite(char32_t first, char32_t second, bool uses_latest_unicode) {
  const Properties properties;
  if ((properties(second) & kComposesBackward) == 0) return std::nullopt;
  std::array pair = {static_cast<std::int32_t>(first), static_cast<std::int32_t>(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), 2, options) != 1) return std::nullopt;
  if (!uses_latest_unicode && (properties(pair[0]) & kAfterUnicode9) != 0) return std::nullopt;
  return pair[0];
}

}  // namespace

void Cluster::Add(char32_t point, std::uint32_t properties, std::size_t origin) {
  if (origins_.empty()) items_.clear();
  origins_.push_back(static_cast<std::uint32_t>(origin));
  const std::uint32_t changes = (form_.is_compatibility ? kNotNfkd : kNotNfd) | kHasCombiningClass;
  if ((properties & changes) == 0 ||
      (!form_.uses_latest_unicode && (properties & kAfterUnicode9) != 0)) {
    items_.push_back({point, 0, 0, 1});
    return;
  }
  std::array<std::int32_t, 18> parts;  // U+FDFA has the most.
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_DECOMPOSE | (form_.is_compatibility ? UTF8PROC_COMPAT : 0));
  const utf8proc_ssize_t count = utf8proc_decompose_char(
      static_cast<std::int32_t>(point), parts.data(), parts.size(), options, nullptr);
  for (utf8proc_ssize_t i = 0; i < std::min(count, std::ssize(parts)); ++i)
    items_.push_back({static_cast<char32_t>(parts[i]), 0, CombiningClassOf(parts[i]), i == 0});
}

// Origins are assigned in order, and do not move with reordered marks, as in `tokenizers`.
std::span<const Cluster::Item> Cluster::Finish() {
  if (origins_.empty()) return {};
  Reorder();
  if (form_.composes) Compose();
  std::size_t taken = 0;
  for (Item& item : items_) {
    item.origin = origins_[item.consumed > 0 || taken == 0 ? taken : taken - 1];
    taken += item.consumed;
  }
  origins_.clear();
  return items_;
}

// Unicode's canonical ordering algorithm.
void Cluster::Reorder() {
  for (auto run = items_.begin(); run != items_.end();) {
    const auto end = std::ranges::find(run, items_.end(), 0, &Item::combining_class);
    if (!std::ranges::is_sorted(run, end, {}, &Item::combining_class))
      std::ranges::stable_sort(run, end, {}, &Item::combining_class);
    run = end == items_.end() ? end : end + 1;
  }
}

// Unicode's canonical composition algorithm.
void Cluster::Compose() {
  std::size_t kept = 0;
  Item* starter = nullptr;
  for (const Item item : items_) {
    if (starter != nullptr &&
        (starter == &items_[kept - 1] || items_[kept - 1].combining_class < item.combining_class)) {
      if (const auto composite = Composite(starter->point, item.point, form_.uses_latest_unicode)) {
        starter->point = *composite;
        starter->consumed += item.consumed;
        continue;
      }
    }
    if (item.combining_class == 0) starter = &items_[kept];
    items_[kept++] = item;
  }
  items_.resize(kept);
}

// Only the runs that fail Unicode's quick check are rewritten.
Text Normalize(Text text, NormalForm form, Editors& editors) {
  const std::uint32_t needs_work =
      kHasCombiningClass |
      (form.composes ? kComposesBackward | (form.is_compatibility ? kNotNfkc : kNotNfc)
                     : (form.is_compatibility ? kNotNfkd : kNotNfd));
  const Properties properties;
  Editor& editor = editors.Start(text);
  Cluster cluster(form);
  for (std::size_t at = 0; (at = properties.Find(text.bytes, at, needs_work)) < text.size();) {
    const std::size_t end = properties.Skip(text.bytes, at, needs_work);
    if (form.composes && at > 0) at -= CharacterBefore(text.bytes, at).bytes;
    editor.Cut(at, end);
    for (Character c; at < end; at += c.bytes) {
      c = CharacterAt(text.bytes, at);
      cluster.Add(c.point, properties(c.point), at);
    }
    for (const Cluster::Item& item : cluster.Finish()) editor.Put(item.point, item.origin);
  }
  return editor.Finish();
}

}  // namespace loadcombine::text
