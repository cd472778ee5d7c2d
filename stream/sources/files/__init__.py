"""Model outputs in files. `stream.sources.files.source.open_file` is the way in."""
