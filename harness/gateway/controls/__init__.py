"""The pseudo-models `reference` and `idle`, served in each provider's real wire format.

They are strict: a request that the provider is documented to reject gets that provider's error.
"""
