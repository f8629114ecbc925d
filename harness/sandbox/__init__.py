"""Images and containers. This is the only code that imports `docker`."""
