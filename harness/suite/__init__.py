"""What a suite is made of, tasks and models, and how one is loaded from its folder."""
