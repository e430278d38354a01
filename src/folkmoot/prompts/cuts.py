"""What stands in the middle of a text that was cut to size."""

GAP = "\n[... cut from {size:,} bytes ...]\n"
GAP_IN_LINE = " [... cut from {size:,} bytes ...] "
