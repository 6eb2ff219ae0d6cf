"""Puts the plans of retention and the cleaner into words, for `cordwood explain`."""
