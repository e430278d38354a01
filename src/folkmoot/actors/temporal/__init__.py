"""Actors across processes, on Temporal and a shared store. Only `devserver` can be imported without the SDK."""
