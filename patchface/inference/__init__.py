"""From photos to embeddings: networks, and the runtime that runs them."""
