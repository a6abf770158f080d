"""Penalized IRLS, smoothness selection and backfitting."""
