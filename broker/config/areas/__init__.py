"""Every setting's declaration. An attribute is its key, with underscores for the dots."""
