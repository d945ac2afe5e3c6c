"""feedmill's extension module with video. The package `feedmill` loads it in place of its own."""
