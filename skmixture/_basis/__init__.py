"""The reduction of LRSS §4, from which topics and clusters start too."""
