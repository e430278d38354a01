"""The hooks beneath the HTTP clients that the official SDKs use. Each wraps public methods only."""
