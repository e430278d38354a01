"""The record of a run: its events, as written, stored and read back."""
