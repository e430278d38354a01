"""The parts of `autogen_ext.runtimes` that we have."""

from folkmoot.compat.aliases import missing_names

__getattr__ = missing_names(__name__)
