"""Makes stock Paddle load its parameters through loadcombine."""

from loadcombine._adapters.paddle.plugin import disable, enable, library_path, stats

__all__ = ["disable", "enable", "library_path", "stats"]
