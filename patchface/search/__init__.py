"""Who is this? Galleries, clustering and the audit, on one exact search."""
