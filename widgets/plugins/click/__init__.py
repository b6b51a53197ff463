"""The Click tool, which segments a part or an object from points and boxes."""
