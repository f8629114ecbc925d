"""What a run means, and every way of showing it."""
