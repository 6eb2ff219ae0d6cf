"""Settings: declared once in `areas/`, read by `loading`, layered by `effective`.

`loading` takes what `properties`, `environment` and `docker_images` find, and sorts it with the
help of `security_keys` and `inert_keys`. `edits` and `description` serve the APIs that change and
show settings. `kinds` reads single values, and `topic_keys` has what a topic can override.
"""
