"""One module per wire format: what a cell may send in it, and how a reply is read."""
