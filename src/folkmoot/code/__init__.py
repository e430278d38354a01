"""Running the code that models write, and the folder that it may touch."""
