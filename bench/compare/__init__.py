"""loadcombine beside Paddle, the other loaders and the machine's limit, in one run."""
