"""loadcombine beside Paddle's own loader, on the same file in the same run."""
