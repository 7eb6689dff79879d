"""Training any chain of recurrent and dense layers: one trainer, and one loop around it."""
