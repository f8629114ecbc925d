"""Serves the pseudo-models `reference` and `idle` in each provider's real wire format.

They are strict: a request that the provider is documented to reject gets that provider's error.

Each format's module has the same three functions. `read_request` turns a request into a `Chat`, `reply_events` turns
a reply into the events of a stream, and `join_events` turns those into one document, for a client that wants no stream.
"""
