"""Ranks, counts and CUSUM charts, for many segments at once. None of this knows what it is used for."""
