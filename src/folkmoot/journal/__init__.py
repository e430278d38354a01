"""The journal, and the one gate that every paid or effectful call goes through."""
