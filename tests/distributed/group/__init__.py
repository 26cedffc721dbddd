"""The scenarios of test_group.py. Every rank of one launch runs them all, in the same order."""
