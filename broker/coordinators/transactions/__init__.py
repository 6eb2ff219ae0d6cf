"""The transaction coordinator: transactional ids, their epochs, and the markers that end them.

`machine` decides how each id's `state` changes, and `records` stores it. `coordinator` takes the
handlers' calls and writes the `markers`. `errors` fits refusals to each client.
"""
