// Compiled with -Werror, so it fails if loadcombine's -Wextra reaches a parent's target.
int IgnoreArgument(int unused) { return 0; }  // NOLINT(misc-unused-parameters)
