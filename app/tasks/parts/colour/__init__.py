"""The stages of the `parts-colour` model, which corrects a part model's masks with SAM."""
