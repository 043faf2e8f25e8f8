"""The `fastoutlier` command."""
