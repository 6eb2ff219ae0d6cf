"""Groups of the classic protocol, in which one of the members assigns the work."""
