"""Speed in breadth: every method beside a peer, varying one trait of the input at a time."""
