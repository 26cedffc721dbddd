"""Real tokenizers, by name."""

import functools
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

BERT = "google-bert/bert-base-uncased"
CASED_BERT = "google-bert/bert-base-cased"
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
ROBERTA = "FacebookAI/roberta-base"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
XLMR = "FacebookAI/xlm-roberta-base"


@functools.cache
def hub_file(name, file="tokenizer.json"):
    cached = try_to_load_from_cache(name, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))
