"""The graphs that hist2workspace builds, as channels, samples and modifiers."""
