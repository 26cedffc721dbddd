"""The three runs of the GPU bundle. docs/internals/gpu-check.md describes them."""
