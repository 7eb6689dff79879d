"""Pictures of results. `figures` makes and saves one; the other modules each draw one kind."""
