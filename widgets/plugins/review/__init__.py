"""Review in the window: statuses, tags, comments, bulk commands, merge conflicts and snapshots."""
