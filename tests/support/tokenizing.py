"""Comparing a tokenizer with one from the `tokenizers` library."""

CHUNK = 500


def assert_same(ours, reference, texts, pairs=None, **options):
    """Ids by the fast route, and all else by the route that tracks offsets."""
    special = options.get("add_special_tokens", True)
    for start in range(0, len(texts), CHUNK):
        some, others = texts[start : start + CHUNK], pairs and pairs[start : start + CHUNK]
        inputs = list(zip(some, others, strict=True)) if pairs else some
        expected = reference.encode_batch(inputs, add_special_tokens=special)
        rows = ours.encode_batch(some, others, **options)
        batch = ours(some, others, offsets=True, **options)
        for i, (given, theirs) in enumerate(zip(inputs, expected, strict=True)):
            row = (i, slice(len(theirs.ids)))
            assert rows[i].tolist() == theirs.ids, ascii(given)
            assert batch.ids[row].tolist() == theirs.ids, ascii(given)
            assert list(map(tuple, batch.offsets[row].tolist())) == theirs.offsets, ascii(given)
            assert batch.type_ids[row].tolist() == theirs.type_ids, ascii(given)
            assert batch.mask[row].tolist() == theirs.attention_mask, ascii(given)
            words = [-1 if word is None else word for word in theirs.word_ids]
            assert batch.word_ids[row].tolist() == words, ascii(given)


def assert_same_decoding(ours, reference, texts):
    for ids in (encoding.ids for encoding in reference.encode_batch(texts)):
        for part, skip in ((ids, True), (ids[2:-2], False)):
            expected = reference.decode(part, skip_special_tokens=skip) if part else ""
            assert ours.decode(part, skip_special_tokens=skip) == expected, part
