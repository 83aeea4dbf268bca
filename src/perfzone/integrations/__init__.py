"""What perfzone does to the interpreter and to other libraries while it records."""
