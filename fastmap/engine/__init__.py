"""The stages between the tables and the curves. docs/architecture.md follows them in order."""
