"""Stock models with a fault mended. Each keeps its name."""
