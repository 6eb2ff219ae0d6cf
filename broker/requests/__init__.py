"""The way from a frame to a handler, and from its response back to a frame."""
