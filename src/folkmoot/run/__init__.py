"""Runs: what can run, its options, scopes and ids, replay, and managing stored runs."""
