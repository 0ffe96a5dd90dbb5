"""The one trainer, and the row-sparse updates that it takes."""

from jaxkg.training.sparse_rows import sparse_update

__all__ = ["sparse_update"]
