"""The transaction coordinator: transactional ids, their epochs, and the markers that end them."""
