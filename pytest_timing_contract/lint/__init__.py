"""Rules over source code. `files.lint_file` runs them, and `aliases.Aliases` says what a name stands for."""
