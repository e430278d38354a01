"""The gates: the one path of everything that costs money or has an effect."""
