"""Rows of data: reading, cleaning and partitions."""
