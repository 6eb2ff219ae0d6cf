"""Reading for Fetch: what each reader wants, and what it has been told."""
