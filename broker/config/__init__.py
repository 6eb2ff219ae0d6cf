"""Settings: declared once in `areas/`, read by `loading`, layered by `effective`."""
