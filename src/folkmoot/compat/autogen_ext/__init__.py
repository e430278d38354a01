"""The parts of `autogen_ext` that we have."""

from folkmoot.compat.aliases import missing_names

__getattr__ = missing_names(__name__)
