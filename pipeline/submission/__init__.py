"""Writing, validating, blending and uploading submissions."""
