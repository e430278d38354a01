"""What a classic AutoGen program tells its model about the functions that it gave to a code executor."""

# A `string.Template`, as programs may pass one of their own in its place.
FUNCTIONS = """Your scripts can use the functions below. Import each by name, as in `from $module_name import NAME`.

$functions"""
