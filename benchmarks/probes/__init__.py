"""What is measured, inside a contender's own process and environment."""
