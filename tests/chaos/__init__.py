"""The chaos run and the soak. docs/guarantees.md says what they do and check."""
