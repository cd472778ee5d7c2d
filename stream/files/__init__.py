"""Model outputs in files. `stream.files.source.open_file` is the way in."""
