"""One module per file format, each with `read_image`, `read_mask` and the writers it supports."""
