"""Each module answers one question: it reads what it needs from a recording, then analyses it."""
