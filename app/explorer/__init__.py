"""What the pages share: who is visiting, what they hold, and how things are shown."""
