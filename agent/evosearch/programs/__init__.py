"""Programs as candidates: from a reply to code, and from code to a score."""
