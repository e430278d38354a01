"""Loopback servers that speak each provider's API and reject what the provider rejects."""
