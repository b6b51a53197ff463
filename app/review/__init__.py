"""Review of a project without the window: item queries, disagreement with a model, and conflict regions."""
