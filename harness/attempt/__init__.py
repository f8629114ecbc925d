"""Takes one container from its start to what it left, and gives that a verdict."""
