"""What every likelihood is made of, and the protocol through which inference sees it."""
