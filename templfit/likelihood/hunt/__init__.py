"""Where else a weak peak could sit: estimates of the likelihood on a grid of masses and widths, without fits."""
