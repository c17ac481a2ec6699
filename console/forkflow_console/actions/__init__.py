"""What the longer commands do. They are apart from their flags so that --help needn't import the engine."""
