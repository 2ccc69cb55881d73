"""Operations that take a declared model and give another."""
