"""`make trial`: every pattern on a real model, judged by code. docs/real-models.md has the method and the results."""
