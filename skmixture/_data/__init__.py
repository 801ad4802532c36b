"""From the input that users bring to passes over blocks of tidy rows."""
