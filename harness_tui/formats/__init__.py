"""The contents of files: edits, patches, diffs, merges, notebooks, PDFs and images."""
