"""Summaries, plots, saving and the bridge to R."""
