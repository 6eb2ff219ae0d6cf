"""One partition's files, and what is done to them. No sockets and no event loop."""
