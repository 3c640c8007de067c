"""The functions that users call, on arrays and on files."""
