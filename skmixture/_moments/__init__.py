"""The moment methods of LRSS."""
