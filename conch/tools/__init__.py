"""What Conch can do, a module for each kind of tool."""
