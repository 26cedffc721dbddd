"""Times tokenizers and taggers beside their peers. scripts/bench-text runs it."""
