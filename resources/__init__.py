"""Paths of the package data: the bundled models, their training recipes, and the theme."""

from pathlib import Path

ROOT = Path(__file__).parent
MODELS = ROOT / "models"
RECIPES = ROOT / "recipes"
